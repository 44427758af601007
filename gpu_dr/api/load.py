"""The public `load`."""

from gpu_dr.io.load import load

__all__ = ["load"]
