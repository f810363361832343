"""Reading of an experiment's read counts and design table."""
