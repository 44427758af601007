"""Decompositions that follow a flow in time: SPOD, DMD, and multiscale and filtered POD."""
