"""Simulation of a model of ``sewall traits fit`` on a given tree."""
