"""Files that hold named arrays: NumPy, HDF5, MATLAB and netCDF."""
