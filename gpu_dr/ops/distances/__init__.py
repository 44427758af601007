"""Distances between snapshots, and kernels of them."""
