"""Eigenpairs and principal components."""
