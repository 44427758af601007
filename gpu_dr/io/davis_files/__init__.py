"""What DaVis's images, vectors and sets share."""
