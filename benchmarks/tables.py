"""Times the way from tables with string keys to a first batch, beside pandas and PyG.

The tables are Parquet files: customers with their keys, and purchases with a customer's key, a
product's key and a date. Products have no table. Both sides read the files, map the keys, add the
reverse edges and sample one batch. The peer maps customers with `merge` and products with
`factorize`. It runs in $PYG_PYTHON (see install-peers), which needs pandas and pyarrow.

Each side runs in a new process. Its peak is Linux's high-water mark of resident memory, less what
the process held after its imports. The command fails if a ratio misses its goal.
"""

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

BUYS, BOUGHT = ("customer", "buys", "product"), ("product", "rev_buys", "customer")
FANOUTS, BATCH, ROWS_A_GROUP = [10, 10], 1024, 1 << 20
SPEED_GOAL, MEMORY_GOAL = 3, 0.5


def write(folder: Path, rows: int) -> None:
    import pyarrow as pa
    import pyarrow.compute as pc
    import pyarrow.parquet as pq

    def keys(prefix: str, ids: np.ndarray) -> pa.Array:
        # An odd factor permutes the 40-bit numbers, so distinct ids keep distinct keys.
        numbers = pa.array(ids * 0x2545F4914F % 2**40).cast("str")
        return pc.binary_join_element_wise(prefix, numbers, "-")

    rng, customers, products = np.random.default_rng(0), rows // 10, rows // 50
    pq.write_table(pa.table({"id": keys("c", np.arange(customers))}), folder / "customers.parquet")
    schema = pa.schema({"who": "str", "what": "str", "at": pa.timestamp("ms")})
    with pq.ParquetWriter(folder / "purchases.parquet", schema) as file:
        for start in range(0, rows, ROWS_A_GROUP):
            count = min(ROWS_A_GROUP, rows - start)
            who, what = rng.integers(customers, size=count), rng.integers(products, size=count)
            at = (1_600_000_000 + np.arange(start, start + count)) * 1000
            file.write_table(pa.table([keys("c", who), keys("p", what), at], schema=schema))


def ours(folder: Path) -> Callable[[], int]:
    import pyarrow.dataset  # noqa: F401

    import graphbolt as gb

    def run() -> int:
        purchases = gb.EdgeTable(folder / "purchases.parquet", src="who", dst="what", time="at")
        customers = gb.NodeTable(folder / "customers.parquet", key="id")
        g = gb.Graph.from_tables({"customer": customers}, {BUYS: purchases}, progress=False)
        loader = gb.NodeLoader(g, {"customer": range(BATCH)}, FANOUTS, batch_size=BATCH)
        return len(next(iter(loader)).nodes["product"])

    return run


def peer(folder: Path) -> Callable[[], int]:
    import pandas as pd
    import pyarrow.dataset  # noqa: F401
    import torch
    from torch_geometric.data import HeteroData
    from torch_geometric.loader import NeighborLoader

    def tables_to_data() -> HeteroData:
        customers = pd.read_parquet(folder / "customers.parquet").reset_index(names="row")
        purchases = pd.read_parquet(folder / "purchases.parquet")
        src = purchases[["who"]].merge(customers, "left", left_on="who", right_on="id")["row"]
        dst, products = pd.factorize(purchases["what"])
        data = HeteroData()
        data["customer"].num_nodes, data["product"].num_nodes = len(customers), len(products)
        data[BUYS].edge_index = torch.from_numpy(np.stack([src.to_numpy(), dst]))
        data[BUYS].time = torch.from_numpy(purchases["at"].to_numpy().astype("M8[s]").view("i8"))
        return data

    def run() -> int:
        data = tables_to_data()  # The data frames are freed before the graph is sorted.
        data[BOUGHT].edge_index, data[BOUGHT].time = data[BUYS].edge_index.flip(0), data[BUYS].time
        seeds = "customer", torch.arange(BATCH)
        loader = NeighborLoader(data, FANOUTS, input_nodes=seeds, batch_size=BATCH)
        return next(iter(loader))["product"].num_nodes

    return run


def status_bytes(field: str) -> int:
    found = re.search(rf"{field}:\s*(\d+) kB", Path("/proc/self/status").read_text())
    assert found
    return int(found[1]) * 1024


def measure(side: str, folder: Path) -> None:
    run = {"ours": ours, "peer": peer}[side](folder)
    before, start = status_bytes("VmRSS"), time.perf_counter()
    assert run() > BATCH
    print(json.dumps([time.perf_counter() - start, status_bytes("VmHWM") - before]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=50_000_000)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--measure", nargs=2, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.measure:
        return measure(args.measure[0], Path(args.measure[1]))

    pythons = {"ours": sys.executable, "peer": os.environ["PYG_PYTHON"]}
    runs: dict[str, list[list[float]]] = {side: [] for side in pythons}
    with tempfile.TemporaryDirectory() as folder:
        write(Path(folder), args.rows)
        for side in list(pythons) * args.rounds:
            command = [pythons[side], __file__, "--measure", side, folder]
            runs[side].append(json.loads(subprocess.check_output(command).splitlines()[-1]))
    medians = {side: [*map(statistics.median, zip(*it, strict=True))] for side, it in runs.items()}
    for side, (seconds, peak) in medians.items():
        print(f"tables, {args.rows:,} rows, {side}: {seconds:.1f} s, peak {peak / 1e9:.2f} GB")
    speed, memory = medians["peer"][0] / medians["ours"][0], medians["ours"][1] / medians["peer"][1]
    print(f"speed over the peer's: {speed:.1f} (goal {SPEED_GOAL})")
    print(f"memory over the peer's: {memory:.2f} (goal {MEMORY_GOAL})")
    sys.exit(speed < SPEED_GOAL or memory > MEMORY_GOAL)


if __name__ == "__main__":
    main()
