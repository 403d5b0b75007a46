"""The keys of random calls. Each comes from a torch generator, so torch's seeding fixes them."""

from typing import Any

import torch
from torch.utils.data import get_worker_info

from graphbolt._native.arguments import as_seed


class Stream(torch.Generator):
    """A generator that can be sent to a spawned worker, as torch's own cannot."""

    def __reduce__(self) -> tuple[Any, ...]:
        # Torch would send the state as a temporary tensor, which is freed before it arrives.
        return Stream, (), self.get_state().numpy()

    def __setstate__(self, state: Any) -> None:
        self.set_state(torch.from_numpy(state))


def seeded(seed: int | None, options: dict[str, Any]) -> Stream | None:
    """The generator for ``seed``, also put in a ``DataLoader``'s options for its own draws."""
    if (number := as_seed(seed)) is None:
        return None
    if options.get("generator") is not None:
        raise ValueError("give seed or generator, not both")
    # Torch's generator reads only the low 32 bits of a seed.
    bits = number % 2**64
    stream = options["generator"] = Stream()
    stream.manual_seed((bits ^ (bits >> 32) * 0x9E3779B1) % 2**32)
    return stream


def here(stream: Stream | None) -> Stream | None:
    """The generator to use in this process: ``stream``, or in a worker the default one.

    Copies of ``stream`` would give every worker the same draws. A ``DataLoader`` gives the default
    generator a new seed for each worker and epoch.
    """
    return stream if get_worker_info() is None else None


def draw_key(generator: torch.Generator | None) -> int:
    """The ``seed`` for one native call."""
    return int(torch.randint(0x7FFF_FFFF_FFFF_FFFF, (1,), generator=generator, device="cpu"))
