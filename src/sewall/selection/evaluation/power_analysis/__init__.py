"""Comparison of experimental designs by the power of the scan."""
