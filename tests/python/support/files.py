"""Damaging saved files, and killing the processes that write them."""

import json
import os
import resource
import signal


def header_of(path):
    """A safetensors file's header, and where its data start."""
    with open(path, "rb") as file:
        size = int.from_bytes(file.read(8), "little")
        return json.loads(file.read(size)), 8 + size


def flip(path, key):
    """Flips the lowest bit of a tensor's first byte, in place."""
    header, start = header_of(path)
    at = start + header[key]["data_offsets"][0]
    with open(path, "r+b", buffering=0) as file:
        os.pwrite(file.fileno(), bytes([os.pread(file.fileno(), 1, at)[0] ^ 1]), at)


def without_checksums(path):
    """Turns a saved file into one of format 1."""
    header, start = header_of(path)
    header["__metadata__"]["graphbolt.format"] = "1"
    del header["__metadata__"]["graphbolt.checksums"]
    with open(path, "r+b", buffering=0) as file:
        os.pwrite(file.fileno(), json.dumps(header, separators=",:").encode().ljust(start - 8), 8)


def killed_writing(write, limit):
    """Calls `write` in a child, which the kernel kills once a file of its has `limit` bytes."""
    if (pid := os.fork()) == 0:
        try:
            signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))
            write()
        finally:
            os._exit(0)
    assert os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) == -signal.SIGXFSZ
