"""The paths that pickles know our classes by."""

import sys

import torch


def publish(package: str) -> None:
    """Gives the classes in a package's ``__all__`` its path, so private modules stay unnamed."""
    module = sys.modules[package]
    for name in module.__all__:
        if isinstance(value := getattr(module, name), type):
            value.__module__ = package


def keep_loading(module: str, *classes: type) -> None:
    """For classes that users' pickles name in a private ``module``, which must go on having them.

    ``safe_globals([cls])`` allows only the public path, so ``weights_only`` is given the other.
    """
    torch.serialization.add_safe_globals([(it, f"{module}.{it.__name__}") for it in classes])
