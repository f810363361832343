"""Readers for aligned sequences: FASTA, and the loci files of ipyrad and pyRAD."""
