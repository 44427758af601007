"""From coordinates back to snapshots. Every decoder mixes the training snapshots linearly."""
