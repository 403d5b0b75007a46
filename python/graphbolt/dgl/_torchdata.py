"""Imports torchdata 0.9.0, on which DGL's pipelines are built, on a current torch."""

import importlib
import warnings

from torch.utils.data.datapipes import iter as torch_pipes


class _RoutedDecoder:
    """torchdata imports this name only to export it again, and DGL never uses it."""

    def __init__(self, *arguments: object, **options: object) -> None:
        raise NotImplementedError("this version of torch has no RoutedDecoder")


def import_datapipes() -> None:
    names = vars(torch_pipes)
    names.setdefault("RoutedDecoder", _RoutedDecoder)
    try:
        with warnings.catch_warnings():
            # Its notice that datapipes are deprecated is nothing that a user of DGL can act on.
            warnings.filterwarnings("ignore", r"(?s).*'datapipes', 'dataloader2' modules")
            importlib.import_module("torchdata.datapipes")
    finally:
        if names["RoutedDecoder"] is _RoutedDecoder:
            del names["RoutedDecoder"]
