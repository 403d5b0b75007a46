"""Reads the examples' input files."""

from pathlib import Path
from typing import Any

import numpy as np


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
