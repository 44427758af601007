"""The snapshots as the methods see them: where they are kept, their gaps, and passes over them."""
