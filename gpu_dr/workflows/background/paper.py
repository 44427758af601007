METHODS = ("pod", "kpca", "isomap", "lle")
