"""Phylogenetic tree formats: Newick, SIMMAP and NEXUS."""
