"""Builds the native library, for pip and for the Makefile. It is not installed."""
