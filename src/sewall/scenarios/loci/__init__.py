"""Locus groups: the mutation models, filters and summary statistics of microsatellites, sequences and SNPs."""
