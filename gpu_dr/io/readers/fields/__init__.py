"""Vector fields as PIV programs write them."""
