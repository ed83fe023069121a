"""Sparse recovery, classical and learned, on any operator that `wrap` takes."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
