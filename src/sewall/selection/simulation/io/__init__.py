"""Readers of the simulator's input files: founders, genomic regions, and MimicrEE2's loci and schedules."""
