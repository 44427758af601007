METHODS = ("pod", "kpca", "isomap", "lle")
STRETCH = 1024
