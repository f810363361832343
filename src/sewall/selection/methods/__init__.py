"""The published tests of selection, listed in ``registry``, and the numerical models that they share."""
