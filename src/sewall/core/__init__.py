"""Infrastructure that every command uses: errors, JIT compilation, random numbers, options and the run lifecycle."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
