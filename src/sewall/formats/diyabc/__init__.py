"""DIYABC's headers, SNP files and reference tables."""
