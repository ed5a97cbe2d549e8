"""Helps a first start to fill the cache, with the modules named and the tickets on its input."""

import importlib
import sys

from service.core.kernels.compiler import compile_share, in_haste

if __name__ == "__main__":
    modules = sys.argv[1:]
    with in_haste():
        for name in modules:
            importlib.import_module(name)
        compile_share(modules, sys.stdin.fileno())
