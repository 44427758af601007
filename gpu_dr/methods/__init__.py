"""The reduction methods and their decoders."""
