"""Loads the C of bindings/python/native. Without it the package is slower, and does the same."""

from __future__ import annotations

import ctypes
import os
import sys
from collections.abc import Callable
from typing import Any

Encoder = Callable[[object, Callable[[Any], Any]], bytes]
Caller = Callable[[int, bytes, bytes], bytes]

_SUFFIX = {"win32": "dll", "darwin": "dylib"}.get(sys.platform, "so")
_PATH = os.path.join(os.path.dirname(__file__), f"libacs-python.{_SUFFIX}")


def _addresses(library: ctypes.CDLL, names: list[str]) -> bytes:
    found = [ctypes.addressof(ctypes.c_char.in_dll(library, name)) for name in names]
    return bytes((ctypes.c_void_p * len(found))(*found))


def _load() -> ctypes.PyDLL | None:
    # It reads containers without locks, which only the GIL makes safe.
    if sys.implementation.name != "cpython" or not getattr(sys, "_is_gil_enabled", lambda: True)():
        return None
    try:
        native = ctypes.PyDLL(_PATH)
    except OSError:
        # A wheel built with ACS_NO_LIBRARY has none.
        return None
    native.libacs_python_symbols.restype = ctypes.c_char_p
    names = native.libacs_python_symbols().decode().split()
    native.libacs_python_start(_addresses(ctypes.pythonapi, names))
    for maker in native.libacs_python_encoder, native.libacs_python_caller:
        maker.argtypes, maker.restype = [ctypes.py_object], ctypes.py_object
    return native


_native = _load()


def encoder(plain: Encoder) -> Encoder:
    """Returns an encoder that writes the same JSON value as `plain`, in UTF-8."""
    return _native.libacs_python_encoder(plain) if _native else plain


def caller(library: ctypes.CDLL, plain: Caller) -> Caller:
    """Returns a quicker way to do what `plain` does, which is to run the library's acs_call."""
    addresses = _addresses(library, ["acs_call", "acs_free"])
    return _native.libacs_python_caller(addresses) if _native else plain
