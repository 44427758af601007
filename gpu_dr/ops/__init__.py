"""Numerical steps that run on either device."""
