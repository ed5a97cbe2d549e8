"""FastAPI at the edge. Only this package knows HTTP."""
