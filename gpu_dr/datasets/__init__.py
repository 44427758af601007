"""Example data with known answers."""
