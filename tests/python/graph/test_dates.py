"""Dates and durations wherever a time goes, and numbers asked of dates."""

import datetime as dt
import pickle

import numpy as np
import pyarrow as pa
import pytest
import torch
from helpers import fails, first, ids
from sampling_model import BUYS, METHODS

import graphbolt as gb

pd = pytest.importorskip("pandas")

DAYS = ["2024-01-01", "2024-06-01", "2024-12-31"]
SECONDS = [1_704_067_200, 1_717_200_000, 1_735_603_200]
EAST = dt.timezone(dt.timedelta(hours=9))


def midnights(days):
    return [dt.datetime.fromisoformat(day) for day in days]


def in_the_east(days):
    return [it.replace(tzinfo=dt.timezone.utc).astimezone(EAST) for it in midnights(days)]


FORMS = {
    **{unit: lambda days, unit=unit: np.array(days, f"M8[{unit}]") for unit in ("D", "h", "ns")},
    "10ms": lambda days: np.array(days, "M8[10ms]"),
    "big-endian": lambda days: np.array(days, ">M8[us]"),
    "column": lambda days: np.array(days, "M8[s]")[:, None],
    "scalars": lambda days: [np.datetime64(day) for day in days],
    "datetime": midnights,
    "datetime-zoned": in_the_east,
    "date": lambda days: [it.date() for it in midnights(days)],
    "series": lambda days: pd.Series(midnights(days)),
    "series-zoned": lambda days: pd.Series(in_the_east(days)),
    "series-of-dates": lambda days: pd.Series(midnights(days)).dt.date,
    "series-arrow": lambda days: pd.Series(
        in_the_east(days), dtype="timestamp[ms, +09:00][pyarrow]"
    ),
    "index": lambda days: pd.DatetimeIndex(in_the_east(days)),
    "timestamps": lambda days: [pd.Timestamp(it) for it in in_the_east(days)],
    "arrow": lambda days: pa.array(in_the_east(days), pa.timestamp("ms", "+09:00")),
    "arrow-dates": lambda days: pa.chunked_array([[it.date()] for it in midnights(days)]),
}
every_form = pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)


def star(when=None):
    when = np.array(DAYS, "M8[D]") if when is None else when
    return gb.Graph.from_edges([1, 2, 3], [0, 0, 0], edge_attributes={"t": when})


def seen(graph, times, **options):
    sample = graph.sample_neighbors([0], -1, time="t", times=times, **options)
    return sorted(sample.edge_ids.tolist())


@every_form
def test_an_attribute_of_dates_becomes_unix_seconds(form):
    graph = star(form(DAYS))
    assert graph.edge_attributes["t"].flatten().tolist() == SECONDS
    assert seen(graph, np.array(["2024-06-01T00:00:01"], "M8[s]")) == [0, 1]


@every_form
def test_dates_as_times(form):
    assert seen(star(), form(DAYS[1:2])) == [0]
    loader = gb.NodeLoader(star(), [0, 0, 0], [-1], time="t", times=form(DAYS))
    assert [len(batch.edge_ids) for batch in loader] == [0, 1, 2]
    loader = gb.LinkLoader(star(), star().edges(), [-1], negatives=0, time="t", times=form(DAYS))
    assert [len(batch.edge_ids) for batch in loader] == [0, 1, 2]


@pytest.mark.parametrize(
    "june",
    [
        np.datetime64("2024-06"),
        np.array("2024-06-01", "M8[ns]"),
        dt.date(2024, 6, 1),
        dt.datetime(2024, 6, 1, 9, tzinfo=EAST),
        pd.Timestamp("2024-06-01 09:00+09:00"),
        pa.scalar(dt.datetime(2024, 6, 1)),
        SECONDS[1],
        float(SECONDS[1]),
        torch.tensor(SECONDS[1]),
    ],
    ids=lambda it: type(it).__name__,
)
def test_one_date(june):
    assert seen(star(), june) == [0]
    assert first(gb.NodeLoader(star(), [0], [-1], time="t", times=june)).edge_ids.tolist() == [0]


def test_an_event_does_not_see_itself_in_any_unit():
    nanoseconds = np.random.default_rng(0).integers(-2 * 10**15, 2 * 10**15, 200) * 1000
    events = np.sort(nanoseconds).view("M8[ns]")
    graph = gb.Graph.from_edges([1] * 200, [0] * 200, edge_attributes={"t": events})
    for times in (events, events.astype("M8[us]"), events.astype("M8[us]").tolist()):
        sample = graph.sample_neighbors([0] * 200, -1, time="t", times=times)
        assert sample.indptr.diff().tolist() == list(range(200))


@pytest.mark.parametrize(
    "window",
    [
        dt.timedelta(days=213),
        np.timedelta64(213, "D"),
        np.timedelta64(213 * 86400 * 10**9, "ns"),
        pd.Timedelta("213D"),
        pa.scalar(dt.timedelta(days=213)),
        213 * 86400,
    ],
    ids=lambda it: type(it).__name__,
)
def test_a_window_may_be_a_duration(window):
    assert seen(star(), [dt.date(2024, 12, 31)], window=window) == [1]
    assert seen(star(), [dt.datetime(2024, 12, 31, 0, 0, 1)], window=window) == [2]


@pytest.mark.parametrize("unit", ["ms", "us", "ns"])
def test_numbers_in_a_finer_unit_are_refused(unit):
    june = np.array(["2024-06-01"], f"M8[{unit}]")
    graph, numbers = star(), june.astype("int64")
    for call in (
        lambda: seen(graph, numbers),
        lambda: seen(graph, float(numbers[0])),
        lambda: graph.native.filtered_subgraph([ids([0])], [[5]], time="t", times=[ids(numbers)]),
        lambda: gb.NodeLoader(graph, [0, 0], [5], time="t", times=[0, numbers[0]]),
        lambda: gb.LinkLoader(graph, ([1, 2], [0, 0]), [5], time="t", times=[0, numbers[0]]),
    ):
        with fails(RuntimeError, "'t'", "Unix seconds"):
            call()
    assert seen(graph, june) == seen(graph, june.astype("M8[s]").astype("int64")) == [0]


def test_for_ever_is_in_no_unit():
    for never in (2**63 - 1, float("inf")):
        assert seen(star(), [never], window=never) == [0, 1, 2]
    assert seen(star(), dt.datetime.max, window=dt.timedelta.max) == [0, 1, 2]
    with fails(RuntimeError, "window", "seconds"):
        seen(star(), [SECONDS[1]], window=86400 * 10**9)


def test_dates_asked_of_plain_numbers_are_refused_with_advice_that_works():
    june, millis = np.array(["2024-06-01"], "M8[ns]"), np.array(SECONDS) * 1000
    with fails(TypeError, "'t' holds plain numbers", "as dates", "its own unit"):
        seen(star(millis), june)
    with fails(TypeError, "duration", "'t'"):
        seen(star(millis), [millis[1]], window=dt.timedelta(1))
    assert seen(star(millis.view("M8[ms]")), june) == [0]
    assert seen(star(millis), june.astype("M8[ms]").astype("int64")) == [0]


@pytest.mark.parametrize(
    "missing",
    [
        np.array(["2024", "NaT", "2024"], "M8[ns]"),
        pd.Series([dt.datetime(2024, 1, 1, tzinfo=EAST), None, None]),
        [dt.date(2024, 1, 1), None, None],
        [dt.date(2024, 1, 1), pd.NaT, pd.NaT],
        pa.array([dt.datetime(2024, 1, 1), None, None]),
    ],
    ids=["numpy", "pandas", "none", "list", "arrow"],
)
def test_a_missing_date_is_refused(missing):
    with fails(ValueError, "['t'][1] is NaT"):
        star(missing)
    with fails(ValueError, "times[1] is NaT"):
        gb.NodeLoader(star(), [0, 0, 0], [5], time="t", times=missing)


def test_other_mistakes():
    with fails(RuntimeError, "NaT"):
        seen(star(), np.array(["NaT"], "M8[s]").astype("int64"))
    with fails(TypeError, "both dates and 5"):
        star([dt.date(2024, 1, 1), 5, 6])
    with fails(ValueError, "no fixed length"):
        seen(star(), [0], window=np.timedelta64(1, "M"))
    with fails(TypeError, 'np.timedelta64(1, "s")'):
        star(np.array([1, 2, 3], "m8[D]"))


def test_dates_on_some_types_and_numbers_on_others_are_refused():
    def shop(born):
        return gb.Graph.from_typed_edges(
            {BUYS: ([0], [0])},
            edge_attributes={BUYS: {"t": [dt.date(2024, 1, 1)]}},
            node_attributes={"user": {"t": born}},
        )

    june = dt.date(2024, 6, 1)
    with fails(RuntimeError, "'buys' edges", "'user' nodes", "both as dates"):
        shop([2023]).sample_subgraph({"item": [0]}, [5], time="t", times=june)
    batch = shop([dt.date(2023, 1, 1)]).sample_subgraph({"item": [0]}, [5], time="t", times=june)
    assert batch.edge_ids[BUYS].tolist() == [0]


def test_node_dates_are_the_seeds_own_times():
    born = np.array(["9999-12-31", *DAYS], "M8[D]")
    graph = gb.Graph.from_csc([0, 3, 3, 3, 3], [1, 2, 3], node_attributes={"t": born})
    assert seen(graph, None) == [0, 1, 2]
    assert seen(graph, [dt.date(2024, 6, 1)]) == [0]


@pytest.mark.parametrize("way", ["save", "pickle", "split", "csv", "parquet"])
def test_a_graph_remembers_its_dates(way, tmp_path):
    path, graph, name = tmp_path / "graph", star(), "t"
    table = pd.DataFrame({"src": [1, 2, 3], "dst": 0, "when": midnights(DAYS)})
    if way == "save":
        graph.save(path)
        graph = gb.load(path)
    elif way == "pickle":
        graph = pickle.loads(pickle.dumps(graph))
    elif way == "split":
        graph = gb.split_edges(graph, 0, 0).graph
    else:
        getattr(table, f"to_{way}")(path, index=False)
        graph, name = gb.read_edges(path, time="when"), "time"
    june = np.array(["2024-06-01"], "M8[ns]")
    assert graph.sample_neighbors([0], -1, time=name, times=june).edge_ids.tolist() == [0]
    with fails(RuntimeError, "seconds"):
        graph.sample_neighbors([0], -1, time=name, times=june.astype("int64"))


@pytest.mark.parametrize("method", METHODS[1:])
def test_a_cut_off_shares_the_nodes_unless_the_batch_is_disjoint(method):
    graph = gb.Graph.from_edges([2, 2, 3], [0, 1, 1], edge_attributes={"t": [1, 2, 9]})
    batch = getattr(graph, method)([0, 1], [5], time="t", times=5)
    assert (batch.nodes.tolist(), batch.seed_index) == ([0, 1, 2], None)
    batch = getattr(graph, method)([0, 1], [5], time="t", times=5, disjoint=True)
    assert (batch.nodes.tolist(), batch.seed_index.tolist()) == ([0, 1, 2, 2], [0, 1, 0, 1])


def test_one_time_for_each_type():
    edges = {BUYS: ([0, 1], [0, 0]), ("item", "in", "user"): ([1, 2], [0, 0])}
    graph = gb.Graph.from_typed_edges(edges, edge_attributes={it: {"t": [1, 5]} for it in edges})
    seeds = {"user": [0], "item": [0]}
    for times, counts in ((3, [1, 1]), ({"user": 9, "item": 3}, [1, 2])):
        loader = gb.NodeLoader(graph, seeds, [5], batch_size=2, time="t", times=times)
        for batch in (graph.sample_subgraph(seeds, [5], time="t", times=times), first(loader)):
            assert [len(it) for it in batch.edge_ids.values()] == counts
            assert (batch.seed_index is None) == (times == 3)


def test_a_cut_off_does_not_show_a_target_that_is_earlier():
    graph = gb.Graph.from_edges([0, 2, 3], [1, 1, 1], num_nodes=5, edge_attributes={"t": [1, 2, 9]})
    batch = first(gb.LinkLoader(graph, ([0], [1]), [5], time="t", times=5, negatives=0))
    assert (batch.edge_ids.tolist(), batch.seed_index) == ([1], None)
