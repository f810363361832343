"""Simulators of traits and of species trees, vectorised over data sets."""
