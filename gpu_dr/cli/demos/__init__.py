"""One module a case of `gpu-dr demo`, each with a function named `command`."""
