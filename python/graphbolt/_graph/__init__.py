"""The graph, its sampling methods and their results."""
