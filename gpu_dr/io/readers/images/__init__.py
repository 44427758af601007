"""Camera images and videos, one module a format."""
