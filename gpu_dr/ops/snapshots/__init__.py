"""The snapshots as the methods see them: weighted, screened, and with their gaps filled."""
