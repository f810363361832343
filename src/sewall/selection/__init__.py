"""Which SNPs were selected in an evolve-and-resequence experiment, and what design would find them."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
