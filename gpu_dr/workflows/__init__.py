"""Whole jobs built on the methods."""
