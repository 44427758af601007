"""The package's own HDF5 files, and the checks on what they hold."""
