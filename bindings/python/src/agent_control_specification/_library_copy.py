"""Copies the library for a forked child, where its own path gives the copy already loaded."""

from __future__ import annotations

import ctypes
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import IO, TypeVar

_T = TypeVar("_T")
_MFD_CLOEXEC = 1


def load_copy(path: str, generation: int, load: Callable[[str], _T]) -> _T:
    """Tries each place in turn, since any may be read-only or noexec. No file is left behind."""
    places = {
        "the temporary folder": _in_folder(None, path),
        "the library's folder": _in_folder(os.path.dirname(path), path),
    }
    if sys.platform == "linux":
        places = {"memory": _in_memory(generation, path), **places}
    problems = []
    for name, place in places.items():
        try:
            with open(path, "rb") as source, place as (copy, copy_path):
                while block := source.read(1 << 20):
                    copy.write(block)
                copy.flush()
                return load(copy_path)
        except (OSError, AttributeError) as error:
            problems.append(f"{name}: {error}")
    raise OSError(f"a forked child needs a copy, and no place would do ({'; '.join(problems)})")


@contextmanager
def _in_memory(generation: int, path: str) -> Iterator[tuple[IO[bytes], str]]:
    # A Python that was built for an older glibc, as conda's and uv's are, has no os.memfd_create.
    libc = ctypes.CDLL(None, use_errno=True)
    descriptor = libc.memfd_create(os.fsencode(os.path.basename(path)), _MFD_CLOEXEC)
    if descriptor < 0:
        raise OSError(os.strerror(ctypes.get_errno()))
    with open(descriptor, "wb") as memory:
        # An ancestor may have used this descriptor's number; the dots tell them apart.
        yield memory, f"/proc/self/fd/{'./' * generation}{descriptor}"


@contextmanager
def _in_folder(folder: str | None, path: str) -> Iterator[tuple[IO[bytes], str]]:
    import tempfile  # It is slow to import, and seldom needed.

    with tempfile.NamedTemporaryFile(suffix=os.path.basename(path), dir=folder) as file:
        yield file, file.name
