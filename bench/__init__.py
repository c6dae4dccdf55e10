"""Leakboard's public API, which `__init__.pyi` lists. Everything else in this package is private.

The names load on first use, because torch takes seconds to import and `leakboard --help` does not need it.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
