"""Readers that reduce allele counts, genotypes or matrices to f2 statistics."""
