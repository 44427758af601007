"""One module or folder for each family of formats that `load` opens."""
