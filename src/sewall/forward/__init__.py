"""Individuals simulated forward in time, under selection."""

from sewall.forward.founders import Founders
from sewall.forward.generating import Stock, generate_founders

__all__ = ["Founders", "Stock", "generate_founders"]
