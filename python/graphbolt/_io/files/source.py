"""Opens a file as bytes, unzipped and with a progress bar, or as blocks of whole lines."""

import io
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager

import pyarrow as pa
from tqdm import tqdm

from graphbolt._io.files.parsing import Problem

Blocks = Iterator[tuple[range, str]]
BLOCK, LONGEST_ROW, LARGE_FILE = 1 << 20, 1 << 26, 32 << 20
# These may have a byte-order mark. UTF-32's starts with UTF-16's, so it comes first.
MARKED = ("utf-8", "utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be")
NOT_TEXT = (
    "there is a NUL, or a byte that is not text in this encoding; unpack an archive, save a "
    "workbook as CSV, or pass the file's encoding, such as encoding='cp1252' or 'utf-16-le'"
)


@contextmanager
def open_bytes(path: str, progress: bool | None = False) -> Iterator[pa.NativeFile]:
    size = os.path.getsize(path)
    is_quiet = size < LARGE_FILE if progress is None else not progress
    with open(path, "rb") as raw, tqdm.wrapattr(raw, "read", size, disable=is_quiet) as file:
        if not raw.seekable():
            raise Problem("this is a pipe; save its content to a file first")
        try:
            yield pa.input_stream(file, "gzip" if raw.peek().startswith(b"\x1f\x8b") else None)
        except (OSError, UnicodeError) as error:
            raise Problem(f"the data is truncated or damaged ({error})") from None


def read_blocks(path: str, encoding: str | None, skip: int, progress: bool | None) -> Blocks:
    """Yields some whole lines at a time, after their numbers."""
    with open_bytes(path) as stream:
        start, line, size = stream.read(4), skip + 1, 4096
    encoding = next((it for it in MARKED if start.startswith("\ufeff".encode(it))), encoding)
    with open_bytes(path, progress) as stream:
        # Bytes that the encoding lacks become surrogates, whose line can then be found.
        file = io.TextIOWrapper(stream, encoding or "utf-8", "surrogateescape")
        while skip and file.readline(LONGEST_ROW):
            skip -= 1
        # The first blocks are small, since finding the layout needs only those.
        while text := file.read(size := min(2 * size, BLOCK)):
            text += file.readline(LONGEST_ROW + BLOCK)
            if not text.endswith("\n") and file.read(1):
                raise Problem(f"a row has over {LONGEST_ROW:,} characters", line + text.count("\n"))
            if bad := ("\0" in text or not text.isascii()) and re.search("[\0\udc80-\udcff]", text):
                raise Problem(NOT_TEXT, line + text.count("\n", 0, bad.start()))
            # Files that were joined end to end have byte-order marks in the middle too.
            text = text.replace("\ufeff", "") + "\n" * (not text.endswith("\n"))
            yield range(line, line := line + text.count("\n")), text
