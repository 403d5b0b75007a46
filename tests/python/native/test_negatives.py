"""`sample_negative_edges_uniform`."""

import pytest
import torch
from chi_square import assert_uniform
from helpers import WIDTHS, assert_same, fails, fused, ids, strided


def negatives(src, ratio, max_node_id):
    return fused().sample_negative_edges_uniform((src, src), ratio, max_node_id)


@pytest.mark.parametrize("dtype", WIDTHS, ids=str)
def test_sources_are_tiled(dtype):
    src, dst = negatives(strided(ids([7, 2], dtype)), 2, 4)
    assert_same(src, ids([7, 2, 7, 2], dtype))
    assert (dst.dtype, dst.shape) == (dtype, (4,))


def test_large_batches_are_tiled():
    given = torch.randperm(10_007)
    assert_same(negatives(given, 7, 4)[0], given.repeat(7))


@pytest.mark.parametrize(("src", "ratio"), [([], 3), ([1, 2], 0)])
def test_empty_results(src, ratio):
    assert_same(negatives(ids(src), ratio, 4), (ids([]), ids([])))


def test_the_graph_and_the_destinations_are_not_read():
    broken = fused([5, 1], [9])
    src, dst = broken.sample_negative_edges_uniform((ids([0, 99]), torch.rand(5)), 2, 1)
    assert src.tolist() == [0, 99, 0, 99]
    assert dst.tolist() == [0, 0, 0, 0]


@pytest.mark.parametrize("dtype", WIDTHS, ids=str)
@pytest.mark.parametrize("size", [2, 3, 7, 256, 1000])
def test_destinations_are_uniform(size, dtype):
    assert_uniform(negatives(torch.zeros(10_000, dtype=dtype), 5, size)[1].numpy(), size)


@pytest.mark.parametrize("third", [2**29, 2**30, 2**61])
def test_large_ranges_are_unbiased(third):
    """Reducing a random word by remainder skews the high part; by multiplying, the low part."""
    dst = negatives(ids([0]), 60_000, 3 * third)[1].numpy()
    assert_uniform(dst // third, 3)
    assert_uniform(dst % 6, 6)


def test_destinations_are_independent():
    dst = negatives(torch.zeros(8192, dtype=torch.int64), 2, 5)[1].numpy()
    assert_uniform(5 * dst[::2] + dst[1::2], 25)
    assert_uniform(5 * dst[:8192] + dst[8192:], 25)


@pytest.mark.parametrize("ratio", [2**40, 2**62])
def test_a_ratio_too_large_to_allocate(ratio):
    with fails(RuntimeError, "too large"):
        negatives(ids([0, 1, 2, 3]), ratio, 4)


def test_a_range_too_large_for_the_dtype():
    with fails(RuntimeError, "max_node_id", 2**40):
        negatives(ids([0, 1], torch.int32), 2, 2**40)
