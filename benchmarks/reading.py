"""Times read_edges on CSV files of two sizes, and weighs its peak against the finished graph.

Each file is read by a new process. Its peak is Linux's high-water mark of resident memory, less
what the process held after ``import graphbolt``. One file exists at a time.
"""

import argparse
import multiprocessing
import re
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from tqdm import trange

KINDS = ("dense", "sparse", "string")
ROWS_A_WRITE = 1_000_000


def write(path: Path, kind: str, edges: int, nodes: int) -> None:
    import pyarrow as pa
    import pyarrow.compute as pc
    import pyarrow.csv

    rng = np.random.default_rng(0)
    options = pyarrow.csv.WriteOptions(include_header=False, quoting_style="none")
    with path.open("wb") as file:
        file.write(b"src,dst\n")
        for start in trange(0, edges, ROWS_A_WRITE, desc="writing", leave=False, disable=None):
            ids = rng.integers(nodes, size=(2, min(ROWS_A_WRITE, edges - start)))
            # An odd factor permutes the 40-bit numbers, so distinct ids keep distinct names.
            ends = [
                pa.array(end * 0x2545F4914F % 2**40 if kind == "sparse" else end) for end in ids
            ]
            if kind == "string":
                ends = [pc.binary_join_element_wise("user", end.cast("str"), "_") for end in ends]
            pyarrow.csv.write_csv(pa.table(ends, ["src", "dst"]), file, options)


def status_bytes(field: str) -> int:
    found = re.search(rf"{field}:\s*(\d+) kB", Path("/proc/self/status").read_text())
    assert found
    return int(found[1]) * 1024


def measure(path: Path, edges: int) -> tuple[float, float, int]:
    from graphbolt import read_edges

    before, start, cpu = status_bytes("VmRSS"), time.perf_counter(), time.process_time()
    graph = read_edges(path, progress=False)
    assert graph.num_edges == edges
    return time.perf_counter() - start, time.process_time() - cpu, status_bytes("VmHWM") - before


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--edges", type=int, nargs="+", default=[10_000_000, 100_000_000])
    parser.add_argument("--degree", type=int, default=10, help="edges for each node")
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=KINDS)
    parser.add_argument("--folder", help="where to write the files")
    args = parser.parse_args()

    print("names      edges  file MB  wall s   CPU s  wall ns/edge  peak bytes/edge  peak/graph")
    for kind in args.kinds:
        for edges in args.edges:
            with tempfile.TemporaryDirectory(dir=args.folder) as folder:
                path = Path(folder) / "edges.csv"
                write(path, kind, edges, max(edges // args.degree, 1))
                with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                    wall, cpu, peak = pool.submit(measure, path, edges).result()
                print(
                    f"{kind:7}{edges / 1e6:7g} M{path.stat().st_size / 1e6:9.0f}{wall:8.1f}"
                    f"{cpu:8.1f}{wall / edges * 1e9:14.0f}{peak / edges:17.1f}"
                    f"{peak / edges / 16:12.2f}",
                    flush=True,
                )


if __name__ == "__main__":
    main()
