"""Writing a stack as a folder of images."""
