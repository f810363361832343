"""Comparison of selection tests by the partial area under their ROC curves."""
