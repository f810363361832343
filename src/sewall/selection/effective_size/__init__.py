"""The command ``sewall selection ne``."""
