"""Reads the examples' input files."""

from pathlib import Path
from typing import Any

import numpy as np
import torch

import graphbolt as gb

FEATURED = ("src", "dst", "num_nodes", "x_indptr", "x_indices", "x_values", "x_shape")


def read_arrays(path: Path, *needed: str) -> dict[str, Any]:
    """The arrays of an .npz file. It exits with the cause unless the ``needed`` ones are there."""
    if not path.is_file():
        raise SystemExit(f"{path}: no such file")
    try:
        with np.load(path) as file:
            data = {key: file[key] for key in file.files}
    except Exception as error:
        raise SystemExit(f"{path} is not a NumPy .npz file: {error}") from None
    if missing := [key for key in needed if key not in data]:
        raise SystemExit(f"{path} lacks the arrays {', '.join(missing)}")
    return data


def featured_graph(data: dict[str, Any], *, norm: int) -> gb.Graph:
    """The graph of the ``FEATURED`` arrays. Each row of ``x`` is scaled to an Lp ``norm`` of 1."""
    x = np.zeros(data["x_shape"], np.float32)
    x[np.repeat(np.arange(len(x)), np.diff(data["x_indptr"])), data["x_indices"]] = data["x_values"]
    attributes = {"x": torch.nn.functional.normalize(torch.from_numpy(x), p=norm)}
    return gb.Graph.from_edges(
        data["src"], data["dst"], num_nodes=int(data["num_nodes"]), node_attributes=attributes
    )
