"""Bytes to a table, and a table to the matrix that the core clusters."""
