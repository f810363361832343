"""Read counts of pooled samples: sync files, VCF and tables."""
