"""Genotype formats with alleles in rows and columns: FSTAT, GenAlEx, STRUCTURE and generic tables."""
