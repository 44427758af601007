"""Compressing a record to a stated error or size."""

from gpu_dr.workflows.compression.result import Compression
from gpu_dr.workflows.compression.run import compress

__all__ = ["Compression", "compress"]
