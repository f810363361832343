"""The command ``sewall selection scan``."""
