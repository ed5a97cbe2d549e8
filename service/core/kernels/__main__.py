"""Helps a first start to fill the cache, with the modules named and the tickets on its input."""

import importlib
import sys

from service.core.kernels.compiler import compile_share, seldom_collecting

if __name__ == "__main__":
    modules = sys.argv[1:]
    with seldom_collecting():
        for name in modules:
            importlib.import_module(name)
        compile_share(modules, sys.stdin.fileno())
