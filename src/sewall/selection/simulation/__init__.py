"""Simulation of evolve-and-resequence experiments, from options and input files to read counts."""
