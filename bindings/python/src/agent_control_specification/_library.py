"""Loads libacs on first use, and again in a forked child."""

from __future__ import annotations

import ctypes
import os
import sys
import threading
from collections.abc import Mapping
from typing import Any

from ._generated import ABI_VERSION
from ._json import decode, encode, explain
from ._library_copy import load_copy
from ._speedups import caller
from ._types import Diagnostic, JsonObject, read_diagnostics

_FILE_NAME = {"win32": "acs.dll", "darwin": "libacs.dylib"}.get(sys.platform, "libacs.so")
NO_RUNTIME = 0


class AgentControlError(RuntimeError):
    """The library refused a manifest, an option or an argument, or could not be loaded."""

    def __init__(
        self,
        message: str,
        reason: str = "runtime_error:request_invalid",
        diagnostics: tuple[Diagnostic, ...] = (),
    ) -> None:
        super().__init__(message)
        self.reason = reason
        self.diagnostics = diagnostics or (Diagnostic(message),)


class _Buffer(ctypes.c_char_p):
    """As a result type, a subclass keeps the pointer that acs_free needs."""


class Library:
    """One loaded copy of libacs. Go's threads do not survive a fork, so neither does it."""

    def __init__(self, path: str) -> None:
        native = ctypes.CDLL(path, ctypes.RTLD_LOCAL)
        if (version := native.acs_abi_version()) != ABI_VERSION:
            raise OSError(f"it has ABI version {version}, and this package needs {ABI_VERSION}")
        self.inherited = False
        self._call = native.acs_call
        self._call.restype = _Buffer
        self._new = native.acs_runtime_new
        self._new.restype = ctypes.c_uint64
        self._free_runtime = native.acs_runtime_free
        self._free_runtime.restype = None
        self._free = native.acs_free
        self._free.restype = None
        self.call = caller(native, self._call_plainly)

    def _call_plainly(self, runtime: int, operation: bytes, arguments: bytes) -> bytes:
        size = ctypes.c_size_t(len(arguments))
        buffer = self._call(ctypes.c_uint64(runtime), operation, arguments, size, None)
        try:
            return buffer.value  # type: ignore[no-any-return]
        finally:
            self._free(buffer)

    def new_runtime(self, config: bytes) -> int:
        error = _Buffer()
        runtime: int = self._new(config, ctypes.c_size_t(len(config)), None, ctypes.byref(error))
        try:
            if not runtime:
                raise _error_of(decode(error.value or b"")["error"])
        finally:
            self._free(error)
        return runtime

    def free_runtime(self, runtime: int) -> None:
        if not self.inherited:
            self._free_runtime(ctypes.c_uint64(runtime))


class _Loader:
    def __init__(self) -> None:
        self.lock = threading.RLock()
        self._library: Library | None = None
        self._path = ""
        self._attempts = 0

    def current(self) -> Library:
        library = self._library
        if library is None or library.inherited:
            with self.lock:
                if self._library is None or self._library.inherited:
                    self._library = self._load()
                library = self._library
        return library

    def after_fork(self) -> None:
        self.lock = threading.RLock()
        if self._library is not None:
            self._library.inherited = True

    def _load(self) -> Library:
        packaged = os.path.join(os.path.dirname(__file__), _FILE_NAME)
        path = self._path or os.path.abspath(os.environ.get("ACS_LIBRARY") or packaged)
        try:
            os.stat(path)
            # Counted first, in case another thread forks while this one is in dlopen.
            self._path, self._attempts = path, self._attempts + 1
            if self._attempts == 1:
                return Library(path)
            return load_copy(path, self._attempts, Library)
        except (OSError, AttributeError) as error:
            raise AgentControlError(
                f"cannot load {path}: {error}. Install the libacs wheel, "
                "or set ACS_LIBRARY to the library that `make library` builds. "
                "On musl, which cannot load it, use HttpRuntimeClient"
            ) from error


loader = _Loader()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=loader.after_fork)


def operate(name: str, arguments: Mapping[str, object]) -> JsonObject:
    """Runs an operation that needs no runtime."""
    try:
        text = encode(arguments)
    except Exception as error:
        raise AgentControlError(f"an argument of {name} is not JSON: {explain(error)}") from None
    return operate_on(name, text)


def operate_on(name: str, arguments: bytes) -> JsonObject:
    return read_answer(loader.current().call(NO_RUNTIME, name.encode(), arguments))


def read_answer(text: bytes) -> JsonObject:
    answer: JsonObject = decode(text)
    if "error" in answer:
        raise _error_of(answer["error"])
    return answer


def _error_of(error: Mapping[str, Any]) -> AgentControlError:
    return AgentControlError(error["message"], error["reason"], read_diagnostics(error))
