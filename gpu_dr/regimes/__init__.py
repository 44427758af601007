"""Flow regimes from a few asynchronous samples."""
