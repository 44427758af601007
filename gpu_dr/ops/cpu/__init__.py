"""Compiled CPU twins of the kernels. Importing one imports numba, so do it on demand."""
