"""Partita, a REST clustering service."""
