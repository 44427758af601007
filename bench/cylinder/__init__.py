"""The flow past a cylinder, whose surface pressure `gpu-dr demo regimes` classifies."""
