"""Keeps each attribute on its edge when DGL builds a sampling graph.

That graph's edges are in CSC order, and its samplers read attributes by position. DGL reorders the
edges but leaves their attributes in the order of the edge ids.
"""

import functools
import sys
from pathlib import Path
from typing import Any

import torch

from graphbolt._io.dgl import EDGE_IDS

# Its presence in a dataset's `preprocessed` folder says that the attributes there were reordered.
_MARKER = "edge_attributes_in_csc_order"


def patch_from_dglgraph(module: Any) -> None:
    """Reorders the attributes in ``to_homogeneous``, from which ``from_dglgraph`` takes them."""
    to_homogeneous = module.to_homogeneous

    @functools.wraps(to_homogeneous)
    def with_attributes_in_csc_order(*arguments: Any, **options: Any) -> Any:
        graph, *counts = to_homogeneous(*arguments, **options)
        # The graph keeps this CSC form, so it is the one that `from_dglgraph` gets.
        order = graph.adj_tensors("csc")[2]
        # DGL does reorder the ids and the types.
        for name in set(graph.edata) - {module.EID, module.ETYPE}:
            graph.edata[name] = graph.edata[name].index_select(0, order)
        return graph, *counts

    module.to_homogeneous = with_attributes_in_csc_order


def patch_on_disk_dataset(module: Any) -> None:
    """Reorders a graph's own ``feature_data``, and redoes any preprocessing that did not."""
    build, preprocess = (
        module._graph_data_to_fused_csc_sampling_graph,
        module.preprocess_ondisk_dataset,
    )

    @functools.wraps(build)
    def build_in_csc_order(folder: str, description: Any, with_ids: bool, cast: bool) -> Any:
        if not _has_edge_attributes(description):
            return build(folder, description, with_ids, cast)
        graph = build(folder, description, True, cast)
        attributes = dict(graph.edge_attributes)
        ids = attributes.pop(EDGE_IDS)
        rows = ids.long()
        if graph.type_per_edge is not None:
            # An id counts within its type, and an attribute has the types one after another.
            types = graph.type_per_edge.long()
            sizes = torch.bincount(types)
            rows = rows + (sizes.cumsum(0) - sizes)[types]
        attributes = {name: values[rows] for name, values in attributes.items()}
        graph.edge_attributes = attributes | ({EDGE_IDS: ids} if with_ids else {})
        Path(folder, "preprocessed", _MARKER).touch()
        return graph

    @functools.wraps(preprocess)
    def preprocess_again_if_misordered(
        dataset_dir: str,
        include_original_edge_id: bool = False,
        force_preprocess: bool | None = None,
        auto_cast_to_optimal_dtype: bool = True,
    ) -> Any:
        if not force_preprocess and _is_misordered(Path(dataset_dir)):
            if force_preprocess is not None:
                raise ValueError(
                    f"{dataset_dir} was preprocessed by a DGL that puts the graph's feature_data "
                    "on the wrong edges. Open it once with force_preprocess=True."
                )
            force_preprocess = True
        return preprocess(
            dataset_dir, include_original_edge_id, force_preprocess, auto_cast_to_optimal_dtype
        )

    module._graph_data_to_fused_csc_sampling_graph = build_in_csc_order
    module.preprocess_ondisk_dataset = preprocess_again_if_misordered


def _has_edge_attributes(description: Any) -> bool:
    """``description`` is the ``graph`` field of a dataset's ``metadata.yaml``."""
    return any(it["domain"] == "edge" for it in description.get("feature_data") or ())


def _is_misordered(folder: Path) -> bool:
    source, done = folder / "metadata.yaml", folder / "preprocessed"
    if not (source.is_file() and (done / "metadata.yaml").is_file()) or (done / _MARKER).exists():
        return False
    metadata = sys.modules["yaml"].safe_load(source.read_bytes())  # DGL has imported it.
    return _has_edge_attributes(metadata.get("graph") or {})
