"""Other graphs for the yardstick, so that nothing is tuned to its one; and the machine's limit."""

import subprocess
import tempfile
from pathlib import Path
from typing import Any

import numpy as np


def write_graph(folder: Path, matrix: Any, rng: np.random.Generator) -> Path:
    """Stores a SciPy matrix and its transpose as one graph, with random weights."""
    matrix = matrix.tocsr()
    matrix = (matrix + matrix.T).tocsr()
    matrix.sort_indices()
    folder.mkdir(exist_ok=True)
    np.save(folder / "indices.npy", matrix.indices)
    np.save(folder / "weight.npy", rng.random(matrix.nnz, np.float32) + 0.01)
    np.save(folder / "indptr.npy", matrix.indptr)
    return folder


def _matrix(src: Any, dst: Any, nodes: int) -> Any:
    import scipy.sparse

    return scipy.sparse.coo_matrix((np.ones(len(src), bool), (src, dst)), (nodes, nodes))


def from_file(path: Path) -> Path:
    """The graph of an ``.npz`` file with ``src``, ``dst`` and ``num_nodes``."""
    with np.load(path, allow_pickle=False) as data:
        matrix = _matrix(data["src"], data["dst"], int(data["num_nodes"]))
    folder = Path(tempfile.gettempdir()) / f"yardstick-{path.stem}"
    return write_graph(folder, matrix, np.random.default_rng(0))


def with_hub(base: Path, edges: int) -> Path:
    """The graph of ``base``, with node 0 linked to so many others."""
    folder, rng = base.with_name(f"{base.name}-hub-{edges}"), np.random.default_rng(0)
    if (folder / "indptr.npy").exists():
        return folder
    indptr, indices = np.load(base / "indptr.npy"), np.load(base / "indices.npy")
    nodes = len(indptr) - 1
    rows = np.repeat(np.arange(nodes, dtype=np.int32), np.diff(indptr))
    others = 1 + rng.choice(nodes - 1, edges, replace=False).astype(np.int32)
    src, dst = np.concatenate([rows, np.zeros_like(others)]), np.concatenate([indices, others])
    return write_graph(folder, _matrix(src, dst, nodes), rng)


def random_read_rate(threads: int) -> float:
    """Reads a second at random places in a gigabyte."""
    source = Path(__file__).with_name("random_reads.rs")
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder) / "random_reads"
        subprocess.check_call(["rustc", "--edition=2024", "-O", source, "-o", program])
        return float(subprocess.check_output([program, str(threads)]))
