"""Public calls that join several layers."""
