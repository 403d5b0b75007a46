"""What a training job does around its loader: copies, pinning, forks and NCCL."""

import gc
import os

import pytest
import torch
import torch.distributed as dist
from devices import GPU, IS_REAL, OTHER_GPU, fetched, needs_two_gpus, parts, stand_in
from helpers import assert_same, ops
from processes import in_fork

import graphbolt as gb


def dated_graph():
    random = torch.Generator().manual_seed(0)
    src, dst, times = torch.randint(300, (3, 3000), generator=random)
    x = torch.rand(300, 8, generator=random)
    attributes = {"edge_attributes": {"t": times}, "node_attributes": {"x": x}}
    return gb.Graph.from_edges(src, dst, num_nodes=300, **attributes)


def loader_of(graph, **options):
    return gb.NodeLoader(graph, None, [4, 3], batch_size=50, shuffle=True, seed=0, **options)


def trained(loader, device, wrap=lambda model: model):
    torch.manual_seed(0)
    model = torch.nn.Linear(8, 1).to(device)
    wrapped, optimizer = wrap(model), torch.optim.SGD(model.parameters(), lr=0.1, foreach=False)
    for batch in loader:
        src, dst = batch.edge_index
        summed = torch.zeros_like(batch.x).index_add(0, dst, batch.x.index_select(0, src))
        optimizer.zero_grad()
        (wrapped(summed / 4)[: batch.batch_size] - 1).square().mean().backward()
        optimizer.step()
    return model.weight.detach().cpu()


@pytest.fixture
def world():
    os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
    dist.init_process_group(
        "nccl" if IS_REAL else "gloo", store=dist.HashStore(), rank=0, world_size=1
    )
    yield
    dist.destroy_process_group()


def partitioned(folder):
    gb.distributed.partition(dated_graph(), folder, 1)
    return gb.distributed.load(folder)


@pytest.mark.parametrize("place", ["cpu", "pinned", "device"])
def test_training_gives_the_weights_that_it_does_on_the_cpu(place):
    graph = {"cpu": lambda it: it, "pinned": gb.Graph.pin_memory, "device": lambda it: it.to(GPU)}
    weights = trained(loader_of(graph[place](dated_graph()), device=GPU), GPU)
    torch.testing.assert_close(weights, trained(loader_of(dated_graph()), "cpu"), atol=1e-3, rtol=0)


@pytest.mark.real_gpu
def test_ddp_over_nccl_on_a_partitioned_graph(world, tmp_path):
    loader = loader_of(partitioned(tmp_path), device=GPU, shard=True)
    weights = trained(loader, GPU, torch.nn.parallel.DistributedDataParallel)
    torch.testing.assert_close(weights, trained(loader_of(dated_graph()), "cpu"), atol=1e-3, rtol=0)


@pytest.mark.stand_in
@needs_two_gpus
@pytest.mark.parametrize("kind", ["whole", "partitioned"])
def test_batches_are_copied_beside_the_models_work(kind, world, tmp_path):
    """The stand-in also fails this if a batch is read before its copy has been waited for."""
    graph = dated_graph() if kind == "whole" else partitioned(tmp_path)
    loader = loader_of(graph, device=OTHER_GPU)
    counters = [stand_in.waits, stand_in.pageable_uploads, stand_in.side_uploads]
    stand_in.take_contexts()
    before = [count() for count in counters]
    batches = list(loader)
    # A batch has five tensors.
    assert [count() - it for count, it in zip(counters, before, strict=True)] == [0, 0, 6 * 5]
    assert stand_in.take_contexts() == 1 << OTHER_GPU.index
    assert_same(fetched(parts(batches), OTHER_GPU), parts(list(loader_of(dated_graph()))))


@pytest.mark.parametrize("is_pinned", [False, True], ids=["plain", "pinned"])
def test_a_forked_worker_samples_after_the_gpu_is_in_use(is_pinned):
    torch.ones(1, device=GPU)
    graph, options = dated_graph(), {"time": "t", "times": 200, "direction": "both", "labor": True}
    expected = parts(list(loader_of(dated_graph(), **options)))
    graph = graph.pin_memory() if is_pinned else graph
    in_fork(lambda: assert_same(parts(list(loader_of(graph, **options))), expected))


@pytest.mark.stand_in
def test_a_graph_is_pinned_where_it_is_until_its_memory_is_freed():
    graph = gb.Graph.from_edges([0], [1], node_attributes={"x": torch.empty(2, 9 << 20)})
    before = stand_in.pinned_bytes()
    pinned, address = graph.pin_memory(), graph.node_attributes["x"].data_ptr()
    assert pinned.is_pinned()
    assert pinned.node_attributes["x"].data_ptr() == address
    assert stand_in.pinned_bytes() - before < 100
    del pinned
    assert stand_in.is_pinned_at(address)
    del graph
    gc.collect()
    assert not stand_in.is_pinned_at(address)


def test_memory_that_torch_does_not_own_is_pinned_as_a_copy(tmp_path):
    x = torch.arange(6 << 20, dtype=torch.float32).view(2, -1)
    borrowed = gb.Graph.from_edges([0], [1], node_attributes={"x": x.numpy()})
    borrowed.save(tmp_path / "graph")
    for graph in (borrowed, gb.load(tmp_path / "graph")):
        pinned = graph.pin_memory().node_attributes["x"]
        assert not graph.node_attributes["x"].is_pinned()
        assert_same(fetched(ops.index_select(pinned, torch.tensor([1], device=GPU))), x[1:])
