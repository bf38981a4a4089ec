"""The error for a request or a call that a wrapper can see and cannot guard."""

from .._errors import AdapterUnsupportedError


def refused(what: str) -> AdapterUnsupportedError:
    """Unlike `unguarded`, it offers no way around, because a proxy's client may read it."""
    return AdapterUnsupportedError(f"{what} cannot be guarded, so it is refused")
