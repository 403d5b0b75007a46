"""The draws of ``graphbolt.pyg`` differ by epoch and worker, and can be repeated."""

import pytest
import torch
from pyg_support import plain_data

from graphbolt.pyg import LinkNeighborLoader, NeighborLoader, Node2Vec

pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create")


def make(kind, data, **options):
    """A loader whose two batches have the same inputs."""
    options["batch_sampler"] = [list(range(20))] * 2
    if kind == "nodes":
        return NeighborLoader(data, [2, 2], **options)
    if kind == "links":
        return LinkNeighborLoader(data, [2], neg_sampling="binary", **options)
    return Node2Vec(data.edge_index, 2, 4, 2, num_nodes=60).loader(**options)


def two_epochs(loader):
    batches = [*loader, *loader]
    return [
        str([it.tolist() for it in b] if isinstance(b, tuple | list) else b.n_id.tolist())
        for b in batches
    ]


@pytest.mark.parametrize("kind", ["nodes", "links", "walks"])
@pytest.mark.parametrize(
    "workers", [{}, {"num_workers": 2}, {"num_workers": 2, "persistent_workers": True}], ids=str
)
def test_batches_differ_and_repeat(kind, workers):
    data = plain_data()

    def run(global_seed, **options):
        torch.manual_seed(global_seed)
        return two_epochs(make(kind, data, **workers, **options))

    first = run(1)
    assert len(set(first)) == 4
    assert run(1) == first
    seeded = run(1, seed=5)
    assert len(set(seeded)) == 4
    assert run(2, seed=5) == seeded
    if not workers:
        assert run(2) != first
        assert run(1, seed=5 + 2**32) != seeded


def test_seed_fixes_the_shuffle_and_leaves_torch_alone():
    data = plain_data()
    state = torch.get_rng_state()
    first, second = (NeighborLoader(data, [2], shuffle=True, batch_size=30, seed=0) for _ in "ab")
    assert two_epochs(first) == two_epochs(second)
    assert torch.equal(torch.get_rng_state(), state)


class Together(torch.utils.data.Dataset):
    """Carries several loaders to one worker, since a spawned one takes seconds to import PyG."""

    def __init__(self, loaders):
        self.loaders = loaders

    def __len__(self):
        return 2

    def __getitem__(self, _):
        *batches, walks = (loader.collate_fn(list(range(20))) for loader in self.loaders)
        return str([batch.n_id.tolist() for batch in batches] + [it.tolist() for it in walks])


def test_a_spawned_worker_draws_what_a_forked_one_does():
    data = plain_data()
    data.edge_weight = torch.rand(300)
    loaders = [make("nodes", data, seed=1, weight_attr="edge_weight"), make("links", data)]
    dataset = Together([*loaders, make("walks", data, seed=1)])
    results = []
    for context in ("fork", "spawn"):
        torch.manual_seed(0)
        options = {"num_workers": 1, "multiprocessing_context": context}
        results.append(list(torch.utils.data.DataLoader(dataset, None, **options)))
    assert results[0] == results[1]
    assert results[0][0] != results[0][1]
