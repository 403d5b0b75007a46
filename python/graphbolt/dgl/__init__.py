"""Runs DGL 2.1.0 on this library, and so on a current torch."""

from graphbolt.dgl._enable import enable

__all__ = ["enable"]
