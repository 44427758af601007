"""Compressed records: a base, quantised modes and a transform-coded residual, in HDF5."""
