"""Scenario choice: the posterior probabilities of competing models."""
