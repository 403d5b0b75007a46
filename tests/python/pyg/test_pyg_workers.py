"""The loaders make batches on native threads, and start workers only for a user's own code."""

import itertools
import os

import pytest
import torch
from processes import loader_threads, threads
from pyg_support import assert_is_part_of, plain_data, typed_data
from torch.utils.data import DataLoader, get_worker_info
from torch_geometric.testing import MyFeatureStore, MyGraphStore

from graphbolt.pyg import LinkNeighborLoader, NeighborLoader

STATE = {}


def loader_of(kind, data=None, **options):
    options = {"batch_size": 6, "shuffle": "sampler" not in options, **options}
    if kind == "typed":
        return NeighborLoader(data or typed_data(), [2, 2], "paper", **options)
    if kind == "links":
        return LinkNeighborLoader(data or plain_data(), [2], neg_sampling="binary", **options)
    return NeighborLoader(data or plain_data(), [2, 2], **options)


def contents(batches):
    return [
        str([(k, str(v)) for it in batch.stores for k, v in sorted(it.items())])
        for batch in batches
    ]


def stamp(batch):
    batch.process, batch.mark = os.getpid(), STATE.get("mark", -1)
    return batch


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        *((kind, {}) for kind in ("nodes", "typed", "links")),
        ("nodes", {"subgraph_type": "induced"}),
        ("typed", {"subgraph_type": "bidirectional"}),
        ("links", {"disjoint": True}),
    ],
    ids=str,
)
def test_the_threads_give_what_a_data_loader_gives(kind, options):
    data = typed_data() if kind == "typed" else plain_data(torch.int32)
    plain = loader_of(kind, data, seed=1, **options)
    expected = [contents(DataLoader.__iter__(plain)) for _ in range(2)]
    for count, workers in [(1, 0), (4, 0), (2, 2)]:
        with threads(count):
            loader = loader_of(kind, data, seed=1, num_workers=workers, **options)
            assert [contents(loader), contents(loader)] == expected
            assert len(iter(loader)) == len(plain)


def test_large_batches_are_right_too():
    data = plain_data(nodes=50_000, edges=500_000)
    for batch in NeighborLoader(data, [10, 10], range(3000), batch_size=1000):
        assert batch.edge_index.nbytes > 1 << 19
        assert_is_part_of(data, batch)


@pytest.mark.parametrize("kind", ["nodes", "links"])
def test_leaving_a_loop_leaves_the_generator_the_same_at_any_thread_count(kind):
    data, results = plain_data(nodes=600), []
    for count in (1, 7):
        with threads(count):
            torch.manual_seed(0)
            loader = loader_of(kind, data)
            results.append([contents(itertools.islice(loader, 3)) for _ in range(2)])
            assert loader_threads() == 0
    assert results[0] == results[1]


@pytest.mark.parametrize(
    ("options", "is_in_worker"),
    [({}, False), ({"filter_per_worker": True}, True), ({"filter_per_worker": False}, False)],
)
def test_where_a_transform_runs(options, is_in_worker):
    batches = list(loader_of("nodes", num_workers=2, transform=stamp, **options))
    assert {batch.process != os.getpid() for batch in batches} == {is_in_worker}


def test_a_transform_sees_what_worker_init_fn_has_set():
    def start(worker):
        STATE["mark"] = worker

    loader = loader_of("nodes", num_workers=2, transform=stamp, worker_init_fn=start)
    assert [batch.mark for batch in loader] == [0, 1] * 5


@pytest.mark.parametrize("persistent", [False, True])
def test_worker_init_fn_runs_in_each_worker_and_can_seed_the_draws(tmp_path, persistent):
    def start(worker):
        assert get_worker_info().num_workers == 2
        (tmp_path / f"{worker}-{os.getpid()}").touch()
        torch.manual_seed(worker)

    options = {"num_workers": 2, "worker_init_fn": start, "persistent_workers": persistent}
    loader = loader_of("nodes", shuffle=False, **options)
    assert (contents(loader) == contents(loader)) != persistent
    workers = sorted(it.name[0] for it in tmp_path.iterdir())
    assert workers == (["0", "1"] if persistent else ["0", "0", "1", "1"])


@pytest.mark.parametrize(("workers", "ahead"), [(0, 0), (1, 2), (2, 4)])
def test_a_users_sampler_is_asked_no_earlier_than_pyg_asks_it(workers, ahead):
    asked = []

    class Counting:
        def __iter__(self):
            for at in range(20):
                asked.append(at)
                yield at

    loader = loader_of("nodes", sampler=Counting(), batch_size=1, num_workers=workers)
    for at, batch in enumerate(loader):
        assert batch.input_id.tolist() == [at]
        assert len(asked) == min(at + 1 + ahead, 20)


@pytest.mark.parametrize("workers", [0, 2])
def test_a_change_during_an_epoch_shows_in_the_next_batch(workers):
    data = plain_data()
    loader, seen = loader_of("nodes", data, num_workers=workers), []
    for step, batch in enumerate(loader):
        assert batch.x.equal(data.x[batch.n_id])
        assert batch.edge_attr.equal(data.edge_attr[batch.e_id])
        assert len(batch.num_sampled_edges) == (2 if step < 6 else 1)
        seen += batch.input_id.tolist()
        data.x += 1
        data.edge_attr = data.edge_attr + 1
        if step == 5:
            loader.node_sampler.num_neighbors = [1]
    assert sorted(seen) == list(range(60))


@pytest.mark.parametrize(
    ("order", "error", "cause"),
    [([0, 1, 99, 2], IndexError, "out of range"), (None, RuntimeError, "holds 99")],
)
def test_an_error_takes_the_place_of_its_batch(order, error, cause):
    loader = NeighborLoader(plain_data(), [1], range(4), sampler=order, num_workers=2)
    loader.input_data.node[2] = 99
    batches = iter(loader)
    assert [next(batches).input_id.tolist() for _ in range(2)] == [[0], [1]]
    with pytest.raises(error, match=cause):
        next(batches)


def test_an_epoch_goes_on_after_a_transforms_error():
    def transform(batch):
        if batch.input_id == 1:
            raise KeyError("one")
        return batch

    batches = iter(NeighborLoader(plain_data(), [1], range(4), transform=transform))
    assert next(batches).input_id == 0
    with pytest.raises(KeyError, match="one"):
        next(batches)
    assert [int(batch.input_id) for batch in batches] == [2, 3]


def test_with_no_workers_any_write_shows_in_the_next_batch():
    data = plain_data(nodes=2000, edges=20_000)
    for batch in loader_of("nodes", data, batch_size=100):
        assert batch.x.equal(data.x[batch.n_id])
        data.x.numpy()[torch.randint(2000, (20,))] += 1  # Torch does not count this write.


def test_a_feature_store_is_read_where_worker_init_fn_has_run():
    class Store(MyFeatureStore):
        def _get_tensor(self, attr):
            rows = super()._get_tensor(attr)
            return rows + STATE.get("mark", 0) if attr.index is not None else rows

    features, edges = Store(), MyGraphStore()
    features.put_tensor(torch.zeros(3, 1), group_name="n", attr_name="x", index=None)
    ends = torch.tensor([0, 1]), torch.tensor([1, 2])
    edges.put_edge_index(ends, edge_type=("n", "to", "n"), layout="coo", size=(3, 3))
    options = {"num_workers": 1, "worker_init_fn": lambda _: STATE.update(mark=7)}
    loader = NeighborLoader((features, edges), [1], ("n", torch.arange(3)), **options)
    assert {float(batch["n"].x.mean()) for batch in loader} == {7}
