"""Saved runs: a zip of JSON and raw arrays, which holds no code and is written atomically."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
