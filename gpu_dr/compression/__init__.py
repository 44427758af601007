"""Compressing a record to a stated error or size."""
