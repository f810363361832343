"""Summary statistics, under DIYABC's names where it has them, for a batch of data sets at once."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
