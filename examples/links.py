"""Training and scoring, for the examples that predict links."""

from collections.abc import Callable, Iterable
from copy import deepcopy
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from tqdm import tqdm

import graphbolt as gb

# From a batch to a score and a label for each of its pairs.
Predict = Callable[[gb.Batch], tuple[Tensor, Tensor]]


def dot(src: Tensor, dst: Tensor, pairs: Tensor) -> Tensor:
    return (src[pairs[0]] * dst[pairs[1]]).sum(1)


def auc(positives: Tensor, negatives: Tensor) -> float:
    """The chance that a positive outscores a negative. A tie counts half."""
    ordered = negatives.sort().values
    below = torch.searchsorted(ordered, positives)
    not_above = torch.searchsorted(ordered, positives, right=True)
    return float((below + not_above).double().mean()) / (2 * len(negatives))


def scores(predict: Predict, batches: Iterable[gb.Batch]) -> tuple[Tensor, Tensor]:
    """What ``predict`` gives, over all the batches."""
    values, labels = zip(*map(predict, batches), strict=True)
    return torch.cat(values), torch.cat(labels)


def evaluator(
    predict: Predict, loader: Callable[[Any], gb.LinkLoader], edges: Any, non_edges: Any
) -> Callable[[], float]:
    """The AUC of ``edges`` against ``non_edges``. ``loader`` must add no negatives of its own."""
    loaders = [loader(edges), loader(non_edges)]
    return lambda: auc(*(scores(predict, each)[0] for each in loaders))


def fit(
    model: nn.Module,
    predict: Predict,
    loader: gb.LinkLoader,
    validate: Callable[[], float],
    *,
    epochs: int,
    lr: float,
) -> float:
    """Trains, restores the model of the epoch that validated best, and returns its score."""
    optimizer = torch.optim.Adam(model.parameters(), lr=lr)
    best, state = -torch.inf, model.state_dict()
    with tqdm(total=epochs * len(loader), desc="training", unit="batch") as progress:
        for _ in range(epochs):
            model.train()
            for batch in loader:
                loss = F.binary_cross_entropy_with_logits(*predict(batch))
                optimizer.zero_grad()
                torch.autograd.backward(loss)
                optimizer.step()
                progress.update()
            model.eval()
            with torch.no_grad():
                figure = validate()
            if figure > best:
                best, state = figure, deepcopy(model.state_dict())
            progress.set_postfix(validation=f"{figure:.3f}", refresh=False)
    model.load_state_dict(state)
    return best
