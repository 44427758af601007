"""The quantities of a flow: valid vectors, statistics, vorticity, spectra and phases."""
