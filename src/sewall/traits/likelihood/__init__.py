"""``sewall traits fit``: exact likelihoods on a tree."""
