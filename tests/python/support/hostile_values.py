"""Source text for hostile values, and for statements that break a graph."""

import torch

LIMITS = [2**31 - 1, 2**31, 2**32, 2**32 + 1, 2**40, 2**61, 2**62, 2**63 - 2, 2**63 - 1]
SMALL = [-2, -1, 0, 1, 2, 3, 4, 5, 7, 8, 33, 65]
INTEGERS = [*SMALL, *LIMITS, 2**16, -(2**31), -(2**31) - 1, -(2**63) + 1, -(2**63)]
FLOATS = ["nan", "inf", "-inf", "-1.0", "-0.0", "0.0", "1.0", "0.999", "2.0"]
FLOATS += ["5e-324", "1e-300", "1e-45", "1e-9", "1e9", "3e38", "1.7e308"]
# None of these could be a path that leaves the current folder.
WORDS = [
    "w",
    "mask",
    "t",
    "born",
    "y",
    "a",
    "b",
    "to",
    "csr",
    "",
    "é ⚡",
    "a\0b",
    "a:b:c",
    "n" * 300,
]

DTYPES = "bool uint8 int8 int16 int32 int32 int64 uint16 uint32 uint64 float16 bfloat16 float32"
DTYPES = [*DTYPES.split(), "float64", "complex64", "complex128", "float8_e4m3fn"]

CONTENTS = ["{}.flip(0)", "{}.roll(1)", "({} * 0)", "({} - 1)", "({} + 1)", "({} * 2**30)"]
LENGTHS = ["{}[:0]", "{}[:1]", "{}[1:]", "{}[:-1]", "{}.repeat_interleave(2, 0)"]
LENGTHS += ["{}.repeat_interleave(300, 0)", "tensor([])"]
RANKS = ["{}.flatten()[0]", "{}[None]", "{}[:, None]", "{}[:, None][:, :0]", "{}[None][:0]"]
RANKS += ["{}.view(-1, *[1] * 70)", "{}.new_empty(0, 2**62)", "{}.new_empty(2**62, 0)"]
# Nothing is applied after one of these, since torch itself cannot work on some of them.
LAYOUTS = [
    "{}.repeat_interleave(2, 0)[::2]",
    "{}.flatten()[:1].expand(7)",
    "{}.flatten()[:1].expand(2**31)",
    "{}.flatten()[:1].expand(2**62)",
    "{}.view(-1, 1).expand(-1, 3)",
    "{}.view(-1, 1).expand(-1, 2**58)",
    "{}.as_strided([1], [2**62])",
    "{}._neg_view()",
    "{}.cfloat().conj()",
    "{}.double().requires_grad_()",
    "{}.to_sparse()",
    "{}.to('meta')",
    "torch.nested.as_nested_tensor([{}])",
    "misaligned({})",
    "inferred({})",
    "freed({})",
    "freed({}.repeat_interleave(2, 0)[::2])",
]


def source(value):
    """Text that evaluates to a new copy of `value`."""
    if isinstance(value, torch.Tensor):
        dtype = "" if value.dtype == torch.int64 else f", dtype={value.dtype}"
        return f"tensor({value.tolist()}{dtype})"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key!r}: {source(it)}" for key, it in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(source, value)) + "]"
    if isinstance(value, tuple):
        return "(" + ", ".join(map(source, value)) + ",)"
    return repr(value)


def element(rng, like):
    """A hostile number that fits the dtype of `like`."""
    if like.is_floating_point():
        most = torch.finfo(like.dtype).max
        return rng.choice([it for it in FLOATS if "inf" in it or not float(it) > most])
    if like.dtype == torch.bool:
        return rng.choice([False, True])
    limits = torch.iinfo(like.dtype)
    return rng.choice([it for it in INTEGERS if limits.min <= it <= limits.max])


def spoil(rng, text, like):
    """Text for a hostile variant of the tensor `like`, which `text` gives."""
    steps = rng.sample(range(6), rng.choice([1, 1, 1, 2]))
    for step in sorted(steps):
        if step == 0:
            text = f"put({text}, {rng.randrange(-2, 8)}, {element(rng, like)})"
        elif step == 1 and rng.random() < 0.5:
            text = f"torch.full_like({text}, {element(rng, like)})"
        elif step == 3:
            text = f"{text}.to(torch.{rng.choice(DTYPES)})"
        else:
            forms = {1: CONTENTS, 2: LENGTHS, 4: RANKS, 5: LAYOUTS}[step]
            text = rng.choice(forms).format(text)
    return text


def overwrite(rng, text, like):
    """A statement that changes a tensor in place, whether torch counts the write or not."""
    value, at = element(rng, like), rng.randrange(-2, 8)
    forms = [
        f"put({text}, {at}, {value})",
        f"put({text}.data, {at}, {value})",
        f"put({text}.data, {at}, {value})",
        f"{text}.fill_({value})",
        f"{text}.data.fill_({value})",
        f"{text}.data.copy_({text}.flip(0))",
        f"{text}.resize_({rng.choice([0, 1, 3, 5, 8, 99])}).fill_({rng.choice([0, 1])})",
        f"{text}.unsqueeze_(0)",
        f"{text}.as_strided_({list(like.shape)}, {[0] * like.dim()})",
        f"{text}.data = {spoil(rng, f'{text}.clone()', like)}",
        f"{text}.data = {spoil(rng, f'{text}.clone()', like)}",
        f"freed({text})",
    ]
    return rng.choice(forms)
