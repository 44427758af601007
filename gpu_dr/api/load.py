"""The public `load`."""

from gpu_dr.io.recording.load import load

__all__ = ["load"]
