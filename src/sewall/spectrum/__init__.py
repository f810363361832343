"""Demographic inference from the composite likelihood of joint site frequency spectra."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
