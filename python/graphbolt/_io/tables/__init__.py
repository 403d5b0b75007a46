"""Turns tables with keys and dates into the arrays of a typed graph."""
