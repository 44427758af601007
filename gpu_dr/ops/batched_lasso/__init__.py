"""Many small LASSO problems in one call."""
