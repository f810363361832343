"""The method ``spectrum``: the observed site frequency spectra of a study, and the results of their fit."""
