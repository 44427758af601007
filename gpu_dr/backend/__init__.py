"""Devices, memory, threads, kernel launches and passes over blocks."""
