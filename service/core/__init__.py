"""Clustering itself: NumPy in, NumPy out."""
