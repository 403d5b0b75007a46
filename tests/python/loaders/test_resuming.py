"""`state_dict` and `load_state_dict` go on with the batches that would have come."""

import io
import itertools

import pytest
import torch
from helpers import fails
from ranks import on_ranks

import graphbolt as gb


def graph():
    edges = torch.arange(600)
    return gb.Graph.from_edges(edges * 7 % 59, edges % 60)


def loader_of(kind="nodes", source=None, **options):
    options = {"batch_size": 8, "shuffle": True, "seed": 3, **options}
    if kind == "links":
        return gb.LinkLoader(graph(), [end[:60] for end in graph().edges()], [2], **options)
    return gb.NodeLoader(source or graph(), None, [2], **options)


def taken(batches, count=None):
    batches = itertools.islice(batches, count)
    return [(it.input_ids.tolist(), it.nodes.tolist(), it.edge_ids.tolist()) for it in batches]


def saved(loader):
    torch.save(loader.state_dict(), file := io.BytesIO())
    return torch.load(io.BytesIO(file.getvalue()), weights_only=True)


@pytest.mark.parametrize("kind", ["nodes", "links"])
@pytest.mark.parametrize("count", [0, 1, 7, 8])
@pytest.mark.parametrize("prefetch", [0, None])
def test_with_a_seed_every_later_epoch_is_the_same(kind, count, prefetch):
    whole = loader_of(kind)
    expected = [batch for _ in range(4) for batch in taken(whole)]
    loader, resumed = loader_of(kind, prefetch=prefetch), loader_of(kind, seed=None, threads=3)
    seen = taken(loader) + taken(loader, count)
    resumed.load_state_dict(state := saved(loader))
    assert resumed.state_dict() == state
    while len(seen) < len(expected):
        seen += taken(resumed)
    assert seen == expected
    assert (len(resumed), resumed.batch_size) == (8, 8)


def test_with_no_seed_the_epoch_goes_on_and_the_next_follows_torch():
    loader, resumed = loader_of(seed=None), loader_of(seed=None)
    taken(batches := iter(loader), 3)
    state, generator = saved(loader), torch.get_rng_state()
    expected = taken(batches), taken(loader)
    torch.set_rng_state(generator)
    resumed.load_state_dict(state)
    assert (taken(resumed), taken(resumed)) == expected


def test_seeding_torch_as_at_first_replays_no_epoch():
    state, seen = None, []
    for _ in range(3):
        torch.manual_seed(0)
        loader = loader_of(seed=None)
        if state:
            loader.load_state_dict(state)
        seen += [str(taken(loader)) for _ in range(2)]
        state = saved(loader)
    assert len(set(seen)) == 6


def test_set_epoch_keeps_the_place_in_the_resumed_epoch_alone():
    loader, resumed = loader_of(), loader_of()
    first = taken(loader)
    taken(batches := iter(loader), 3)
    resumed.load_state_dict(state := saved(loader))
    iter(resumed)  # A loop that takes nothing does not use the state up.
    resumed.set_epoch(1)
    assert taken(resumed) == taken(batches)
    resumed.load_state_dict(state)
    resumed.set_epoch(0)
    assert taken(resumed) == first


def test_a_state_that_does_not_fit_is_refused():
    loader, other = loader_of(), loader_of(batch_size=30)
    taken(loader)
    other.load_state_dict(saved(loader))  # Between two epochs it fits.
    expected = taken(other)
    taken(loader, 1)
    with fails(ValueError, "batch_size=8", "has 30", "set_epoch(1)"):
        other.load_state_dict(saved(loader))
    other.set_epoch(1)
    assert taken(other) == expected
    with fails(ValueError, "lacks", "position"):
        other.load_state_dict({"epoch": 1})
    with fails(ValueError, "newer"):
        other.load_state_dict(saved(other) | {"version": 2})
    with fails(ValueError, "batch 99"):
        other.load_state_dict(saved(other) | {"position": 99})
    with fails(TypeError, "list"):
        other.load_state_dict([])


@on_ranks(2)
def test_every_rank_resumes_from_the_state_of_one(world):
    for source in (graph(), world.partitioned(graph())):
        loader, resumed = (loader_of(source=source, shard=True, seed=None) for _ in range(2))
        taken(loader)
        taken(batches := iter(loader), 2)
        states = [saved(loader)]
        torch.distributed.broadcast_object_list(states)
        assert states == [saved(loader)]
        expected = taken(batches), taken(loader)
        resumed.load_state_dict(states[0])
        assert (taken(resumed), taken(resumed)) == expected


@pytest.mark.slow
@pytest.mark.parametrize("seed", [0, None])
@pytest.mark.parametrize("steps", [2, 3, 4])
def test_lightning_resumes_where_it_stopped(tmp_path, seed, steps):
    lightning = pytest.importorskip("pytorch_lightning")

    class Model(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.weight, self.seen = torch.nn.Parameter(torch.ones(1)), []

        def training_step(self, batch, _):
            self.seen += taken([batch])
            return self.weight.sum()

        def validation_step(self, batch, _):
            self.log("nodes", float(len(batch.nodes)))

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.1)

    def fit(count, checkpoint=None):
        torch.manual_seed(0)
        quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
        # An epoch has three steps.
        limit = {"max_steps": count} if steps % 3 else {"max_epochs": count // 3}
        model, trainer = Model(), lightning.Trainer(accelerator="cpu", **limit, **quiet)
        loaders = loader_of(batch_size=20, seed=seed), loader_of(seed=1)
        trainer.fit(model, *loaders, ckpt_path=checkpoint)
        trainer.save_checkpoint(tmp_path / f"{count}.ckpt")
        return model.seen

    whole, resumed = fit(9), fit(steps) + fit(9, tmp_path / f"{steps}.ckpt")
    # With no seed, the later epochs follow torch's generator, which Lightning does not restore.
    same = 9 if seed is not None else steps + -steps % 3
    assert resumed[:same] == whole[:same]
    assert len(set(map(str, resumed))) == 9


def test_a_loaded_state_overrules_the_epoch_that_a_framework_tells():
    live, resumed = loader_of(seed=0), loader_of(seed=0)
    next(batches := iter(live))
    resumed.load_state_dict(live.state_dict())
    resumed.sampler.set_epoch(1)
    assert taken(resumed) == taken(batches)


def test_a_state_of_version_1_opens():
    state = {"version": 1, "epoch": 2, "position": 7, "key": 5, "seed": 3, "drawn": []}
    state |= {"inputs": [60], "batch_size": 8, "shuffle": True, "drop_last": False, "world_size": 1}
    (loader := loader_of()).load_state_dict(state)
    order = torch.ops.graphbolt.random_permutation(60, 5)
    assert [batch.input_ids.tolist() for batch in loader] == [order[56:].tolist()]
