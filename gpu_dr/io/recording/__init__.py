"""From a path to one recording: its files, their order, pairs and options."""
