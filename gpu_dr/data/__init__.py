"""Lazy stacks of snapshots, what their values mean, and passes over them."""
