"""Estimation of genetic drift in the lines, shared by the scan and by ``sewall selection ne``."""
