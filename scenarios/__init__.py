"""Experiments, scenario files, sweeps, reports and the command line."""

import lazy_loader

# The public names are in __init__.pyi. Each loads on first use, so that --help needs no torch.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
