"""Evaluation of selection tests and of experimental designs on simulated experiments."""
