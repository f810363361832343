"""Small simulated data sets for ``sewall demo`` and the app's examples."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
