"""Bayesian Mendelian randomization and SNP heritability.

The public names are listed in ``__init__.pyi``, where editors and type checkers find them. Each is imported on first
use, so that ``import bayesmr`` and ``bayesmr --help`` are instant.
"""

import lazy_loader

__version__ = "0.1.0"

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
