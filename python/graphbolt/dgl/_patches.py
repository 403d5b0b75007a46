"""The patches for DGL's modules. Each is applied right after its module has been imported."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from graphbolt.dgl._edge_order import patch_from_dglgraph, patch_on_disk_dataset
from graphbolt.dgl._node_types import patch_compaction, patch_in_subgraph_sampler
from graphbolt.dgl._pickles import allow_graphs
from graphbolt.dgl._sparse import SparseOps


def _graphbolt(module: Any) -> None:
    allow_graphs(module.FusedCSCSamplingGraph)
    # On a machine with a GPU, DGL's DataLoader calls this op to tune kernels that we do not have.
    if not hasattr(torch.ops.graphbolt, "set_max_uva_threads"):
        name = "graphbolt::set_max_uva_threads"
        torch.library.define(name, "(int count) -> ()")
        torch.library.impl(name, "default", lambda count: None)


def _file_readers(module: Any) -> None:
    """DGL shifts the ids that it reads in place, and pandas 3 hands out read-only arrays."""
    read_edges = module.read_edges

    @functools.wraps(read_edges)
    def read_writable_edges(*arguments: Any, **options: Any) -> tuple[Any, ...]:
        return tuple(np.require(ids, requirements="W") for ids in read_edges(*arguments, **options))

    module.read_edges = read_writable_edges


def _sparse(module: Any) -> None:
    vars(torch.ops)["dgl_sparse"] = SparseOps()


PATCHES: dict[str, Callable[[Any], None]] = {
    "dgl.graphbolt": _graphbolt,
    "dgl.graphbolt.impl.fused_csc_sampling_graph": patch_from_dglgraph,
    "dgl.graphbolt.impl.in_subgraph_sampler": patch_in_subgraph_sampler,
    "dgl.graphbolt.impl.ondisk_dataset": patch_on_disk_dataset,
    "dgl.graphbolt.internal.sample_utils": patch_compaction,
    "dgl.graphbolt.internal.utils": _file_readers,
    "dgl.sparse": _sparse,
}
