"""``sewall traits simulate``: a radiation with selection and migration, or a Gaussian model on a given tree."""
