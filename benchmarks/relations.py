"""Times a link batch with relations beside a plain one, and sampling with ``edge_scale`` beside
without. Fails if relations cost over 1.5 times."""

import sys
from collections.abc import Callable
from functools import partial
from itertools import islice
from typing import Any

import torch
from growing import ratio, report
from stream_workloads import make_stream

import graphbolt as gb


def batches(graph: gb.Graph, edges: Any, **options: Any) -> Callable[[int], int]:
    """Takes some batches on the caller's thread."""
    loader = iter(
        gb.LinkLoader(graph, edges, [10, 10], batch_size=512, shuffle=True, prefetch=0, **options)
    )
    return lambda _: sum(1 for _ in islice(loader, 4))


def main() -> int:
    src, dst, _ = map(torch.from_numpy, make_stream(200_000, 4_000_000))
    passed = []
    for count in (10, 10_000):
        attributes = {"relation": torch.randint(count, src.shape), "weight": torch.rand(len(src))}
        graph = gb.Graph.from_edges(src, dst, edge_attributes=attributes)
        for name, inverses in [("", None), (" and inverses", torch.arange(count) ^ 1)]:
            options = {"relation": "relation", "reverse_edge_types": inverses}
            with_relations = batches(graph, (src, dst, attributes["relation"]), **options)
            slower = ratio(with_relations, batches(graph, (src, dst)), 10)
            passed.append(
                report(f"a link batch with {count} relations{name}, over plain", slower, 1.5)
            )

    def blocks(number: int, **options: Any) -> int:
        return len(graph.sample_blocks(dst[1024 * number :][:1024], [10, 10], **options).blocks)

    for name, more in [
        ("uniform", {}),
        ("weighted", {"weight": "weight"}),
        ("LABOR", {"labor": True}),
    ]:
        slower = ratio(partial(blocks, edge_scale=True, **more), partial(blocks, **more), 10)
        print(f"{name} blocks with edge_scale, over without: {slower:.2f}")
    return not all(passed)


if __name__ == "__main__":
    sys.exit(main())
