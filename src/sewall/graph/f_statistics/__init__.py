"""``sewall graph fstats``: tests of admixture with f3 and f4."""
