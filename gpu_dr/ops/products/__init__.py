"""Gram matrices and other large products."""
