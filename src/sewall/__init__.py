"""How drift, migration and selection shaped a set of populations.

Each command is a function of the same name: ``sewall scenarios run`` is ``sewall.scenarios.run``.
"""

import lazy_loader

__version__ = "0.2.0"

# Names are imported on first use, so that `import sewall` and `sewall --help` do not load Numba and Polars.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
