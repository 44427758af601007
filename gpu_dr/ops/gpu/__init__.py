"""What only a GPU needs: its self-check, a launch shape, and RAPIDS."""
