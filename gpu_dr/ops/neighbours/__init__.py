"""Exact nearest neighbours, their graph and their weights."""
