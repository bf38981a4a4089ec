"""Refuses a framework that lacks a hook. It would take our method for it, and never call it."""

from __future__ import annotations

from .._errors import AdapterUnsupportedError


def require(package: str, owner: object, *hooks: str) -> None:
    declared = getattr(owner, "__dataclass_fields__", {})
    for hook in hooks:
        if not hasattr(owner, hook) and hook not in declared:
            raise unsupported(package, f"has no {getattr(owner, '__name__', '')}.{hook}")


def unsupported(package: str, problem: str) -> AdapterUnsupportedError:
    # Importing this takes a third as long as a whole first decision.
    import importlib.metadata

    try:
        version = importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:
        version = "in this version"
    return AdapterUnsupportedError(
        f"{package} {version} {problem}, so its calls cannot be guarded; "
        "docs/adapters.md lists the tested versions"
    )
