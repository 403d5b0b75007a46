"""Dates work wherever a time goes in ``graphbolt.pyg``, and never mix with numbers by a guess."""

from datetime import datetime, timezone

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import torch
from pyg_support import CITES, WRITES, Data, HeteroData

from graphbolt.pyg import LinkNeighborLoader, NeighborLoader

EDGES = torch.tensor([[1, 2, 3], [0, 0, 0]])
DAYS = ["2024-01-01", "2024-06-01", "2024-12-31"]
JUNE = int(datetime(2024, 6, 1, tzinfo=timezone.utc).timestamp())
FORMS = {
    "days": lambda days: np.array(days, "M8[D]"),
    "nanoseconds": lambda days: np.array(days, "M8[ns]"),
    "zoned": lambda days: pd.Series(pd.to_datetime(days, utc=True)).dt.tz_convert("Asia/Tokyo"),
    "arrow": lambda days: pa.array(np.array(days, "M8[ms]")),
    "list": lambda days: np.array(days, "M8[D]").tolist(),
}
dates = FORMS["days"]


def star(times):
    return Data(edge_index=EDGES, num_nodes=4, t=times)


def first(loader):
    return next(iter(loader))


@pytest.mark.parametrize("stored", FORMS.values(), ids=FORMS)
@pytest.mark.parametrize("asked", [*FORMS.values(), lambda _: [JUNE]], ids=[*FORMS, "seconds"])
def test_a_seed_sees_up_to_its_date(stored, asked):
    batch = first(NeighborLoader(star(stored(DAYS)), [-1], [0], asked(DAYS[1:2]), time_attr="t"))
    assert sorted(batch.e_id.tolist()) == [0, 1]
    assert batch.seed_time.tolist() == [batch.t.max()] == [JUNE]


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_dates_of_typed_nodes_and_targets(form):
    data = HeteroData(author={"num_nodes": 3}, paper={"num_nodes": 3, "t": form(DAYS)})
    data[WRITES].edge_index, data["author"].born = torch.tensor([[0], [0]]), dates(DAYS)
    data[CITES].edge_index = torch.tensor([[0, 2], [1, 1]])
    batch = NeighborLoader(data, [-1], "paper", time_attr="t")([1])
    assert batch["paper"].n_id.tolist() == [1, 0]
    options = {
        "edge_label_time": form(DAYS[1:2]),
        "neg_sampling": {"mode": "triplet", "amount": 50},
    }
    batch = first(LinkNeighborLoader(data, [0], WRITES, time_attr="t", **options))
    assert batch["paper"].t[batch["paper"].dst_neg_index].tolist() == [[JUNE] * 50]
    assert batch["author"].born.tolist() == [JUNE - 152 * 86400]


def test_fractions_of_a_second_count():
    times = np.datetime64(DAYS[0], "ms") + np.arange(3)
    batch = first(NeighborLoader(star(times), [-1], [0], times[1:2], time_attr="t"))
    assert sorted(batch.e_id.tolist()) == [0, 1]


def test_a_write_to_the_dates_reaches_the_sample_and_the_batch():
    data = star(dates(DAYS))
    loader = NeighborLoader(data, [-1], [0], dates(DAYS[1:2]), time_attr="t")
    assert first(loader).num_edges == 2
    data.t[:] = dates([DAYS[2], DAYS[2], DAYS[1]])
    assert (first(loader).e_id.tolist(), first(loader).t.tolist()) == ([2], [JUNE])


@pytest.mark.parametrize("limit", [2**63 - 1, float("inf")])
def test_no_limit_is_in_no_unit(limit):
    assert (
        first(NeighborLoader(star(dates(DAYS)), [-1], [0], [limit], time_attr="t")).num_edges == 3
    )


@pytest.mark.parametrize(
    ("stored", "asked", "message"),
    [
        (dates(DAYS), [JUNE * 10**3], "seconds.*finer unit"),
        (dates(DAYS), torch.tensor([JUNE * 10**9]), "seconds.*finer unit"),
        (torch.arange(3), dates(DAYS[:1]), "dates, but time_attr = 't' holds plain numbers"),
        (dates(DAYS), dates(["NaT"]), r"_time\[0\] is NaT"),
        (dates([*DAYS[:2], "NaT"]), dates(DAYS[:1]), "time_attr = 't'.* is NaT"),
    ],
)
def test_what_would_show_the_future_is_refused(stored, asked, message):
    with pytest.raises(ValueError, match=message):
        NeighborLoader(star(stored), [-1], [0], asked, time_attr="t")
    with pytest.raises(ValueError, match=message):
        LinkNeighborLoader(star(stored), [-1], EDGES[:, :1], edge_label_time=asked, time_attr="t")


def test_dates_on_one_type_and_numbers_on_another():
    data = HeteroData(author={"num_nodes": 3}, paper={"num_nodes": 3})
    data["paper"].t, data["author"].t = dates(DAYS), torch.arange(3)
    with pytest.raises(ValueError, match=r"'paper' holds dates, but .*'author' holds plain"):
        NeighborLoader(data, [1], "paper", time_attr="t")
