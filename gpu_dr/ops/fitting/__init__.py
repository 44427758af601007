"""Batches of small fits: the LASSO, the robust fit, and sums of modes."""
