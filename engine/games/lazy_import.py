"""Deferred imports, for modules that load Numba."""

import importlib.util
import sys
from types import ModuleType


def import_lazily(name: str) -> ModuleType:
    """Return the module `name`, which is executed on its first attribute access."""
    if name not in sys.modules:
        spec = importlib.util.find_spec(name)
        if spec is None or spec.loader is None:
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)
        spec.loader = importlib.util.LazyLoader(spec.loader)
        module = importlib.util.module_from_spec(spec)
        sys.modules[name] = module
        spec.loader.exec_module(module)
    return sys.modules[name]
