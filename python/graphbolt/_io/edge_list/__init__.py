"""Reads a graph from a list of edges.

``source`` opens the file. ``text``, ``matrix_market`` and ``parquet`` each cut one format into
batches of columns, ``nodes`` and ``values`` give those their meaning, and ``build`` joins them.
``lookalikes``, ``bipartite`` and ``direction`` check that the result is the graph that was meant.
"""
