"""Stacks and results in the files that other programs open."""
