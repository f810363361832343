"""Kernels that grow classification and regression trees on binned columns."""
