"""Learned image reconstruction that always fits the measured data."""

import lazy_loader

# The names are listed in __init__.pyi and load on first use, so `--help` pays for no torch or ODL.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
