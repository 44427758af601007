"""The gpu-dr command."""
