"""Text tables, read and written."""
