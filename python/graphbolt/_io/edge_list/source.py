"""Opens a file as bytes, unzipped and with a progress bar, or as blocks of whole lines."""

import codecs
import gzip
import io
import itertools
import os
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple, NoReturn

from tqdm import tqdm

from graphbolt._io.edge_list.problem import Problem

BLOCK_BYTES = 1 << 20
LARGE_BYTES = 32 << 20
SAMPLE_LINES = 200

# UTF-32's little-endian mark starts with UTF-16's, so it comes first.
MARKS = {
    (codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE): "utf-32",
    (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE): "utf-16",
}
FOREIGN = {
    rb"PK\x03\x04": "a zip archive or an Excel workbook; unpack it, or save the sheet as CSV",
    rb"BZh\d1AY&SY|\xfd7zXZ|\x28\xb5\x2f\xfd": "compressed by bzip2, xz or zstd; unpack it",
    rb"\x1f\x8b": "gzipped twice; unpack it",
    rb"(?s).{257}ustar[ \0]{1,2}[\0\x30]": "a tar archive; unpack it",
    rb"\x93NUMPY": "a NumPy array; pass its columns to Graph.from_edges",
    rb"(?s).{7}\0\{\"": "a safetensors file; if it is a saved graph, open it with load",
    rb"(\xef\xbb\xbf)?\s*(<\?xml|<!(?i:doctype)|<html|<graphml)": "XML or HTML, not an edge list",
    rb"(\xef\xbb\xbf)?\s*(\[\s*)?(\{\s*\"|\[\s*\[)": "JSON, not an edge list",
}


class Block(NamedTuple):
    """Lines that each end in a line feed, and the number of the first."""

    line: int
    text: str


class Head:
    """The first lines of a file, which can be looked at and then read again."""

    def __init__(self, blocks: Iterator[Block], skip: int, marks: str) -> None:
        self._blocks, self._lines = blocks, list[str]()
        end, found = skip, 0
        while found < SAMPLE_LINES:
            if end < len(self._lines):
                text = self._lines[end].strip()
                found += bool(text) and not text.startswith(tuple(marks))
                end += 1
            elif block := next(blocks, None):
                self._lines += block.text[:-1].split("\n")
            else:
                break
        self.sample = Block(skip + 1, "\n".join(self._lines[skip:end]) + "\n")

    def onward(self, line: int) -> Iterator[Block]:
        return itertools.chain(
            [Block(line, "\n".join(self._lines[line - 1 :]) + "\n")], self._blocks
        )


class Source:
    def __init__(self, file: io.BufferedReader, size: int, bar: "tqdm[NoReturn]") -> None:
        self.file, self.size, self.bar = file, size, bar
        self.zipped = file.read(2) == b"\x1f\x8b"
        self.start = b""
        for piece in self.pieces():
            self.start += piece[:512]
            if len(self.start) >= 512:
                break
        for pattern, what in FOREIGN.items():
            if re.match(pattern, self.start):
                raise Problem(f"this file is {what}")

    def advance(self, position: int) -> None:
        self.bar.update(position - self.bar.n)

    def pieces(self) -> Iterator[bytes]:
        """The content from its start."""
        self.file.seek(0)
        stream = gzip.GzipFile(fileobj=self.file) if self.zipped else self.file
        try:
            while piece := stream.read1(BLOCK_BYTES):
                yield piece
                self.advance(self.file.tell())
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise Damaged(
                f"the gzip data is truncated or damaged ({error}); get the file again"
            ) from None

    def blocks(self, encoding: str | None) -> Iterator[Block]:
        marked = (name for marks, name in MARKS.items() if self.start.startswith(marks))
        encoding = encoding or next(marked, "utf-8")
        if self.start.startswith(codecs.BOM_UTF8):
            encoding = "utf-8"
        decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(encoding)(), True)
        line, size = 1, 0
        held: list[str] = []
        try:
            for piece in self.pieces():
                held.append(decoder.decode(piece))
                size += len(piece)
                if size >= BLOCK_BYTES and "\n" in held[-1]:
                    whole, end, rest = "".join(held).rpartition("\n")
                    yield _block(line, whole + end)
                    line, size, held = line + whole.count("\n") + 1, 0, [rest]
            if text := "".join(held) + decoder.decode(b"", final=True):
                yield _block(line, text if text.endswith("\n") else text + "\n")
        except Damaged as error:
            raise Problem(str(error), line + "".join(held).count("\n")) from None
        except UnicodeDecodeError as error:
            # A failed decoder keeps the carriage return that it was holding back.
            before = "".join(held) + "\r" * (decoder.getstate()[1] & 1)
            before += error.object[: error.start].decode(
                error.encoding if error.encoding.startswith("utf") else encoding, "replace"
            )
            raise Problem(
                f"the bytes {error.object[error.start : error.end]!r} are not {encoding} text; "
                "pass the file's encoding, such as encoding='cp1252'",
                line + len(re.findall("\r\n?|\n", before)),
            ) from None
        except UnicodeError as error:
            raise Problem(f"{error}; pass another encoding than {encoding!r}", line) from None


class Damaged(Problem):
    """An error in the compressed data. It has no line number until ``blocks`` adds one."""


def _block(line: int, text: str) -> Block:
    if (at := text.find("\0")) >= 0:
        raise Problem(
            "there is a NUL character, so the file is damaged or is not text; "
            "if it is UTF-16 with no byte-order mark, pass encoding='utf-16-le' or 'utf-16-be'",
            line + text.count("\n", 0, at),
        )
    # Files that were joined end to end have byte-order marks in the middle too.
    return Block(line, text.replace("\ufeff", ""))


@contextmanager
def open_source(path: str, progress: bool | None) -> Iterator[Source]:
    with open(path, "rb") as file:
        if not file.seekable():
            raise Problem("this is a pipe; save its content to a file first")
        size = os.fstat(file.fileno()).st_size
        with tqdm(
            desc=os.path.basename(path),
            total=size,
            unit="B",
            unit_scale=True,
            disable=not (size >= LARGE_BYTES if progress is None else progress),
        ) as bar:
            yield Source(file, size, bar)
