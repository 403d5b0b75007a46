"""What :func:`graphbolt.pyg.enable` puts on PyG's classes. Each module lists its ``PATCHES``."""
