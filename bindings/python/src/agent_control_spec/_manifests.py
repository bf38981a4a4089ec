"""Checks manifests without activating them."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import Any

from ._generated import MANIFEST_VERSIONS
from ._native import (
    Bundles,
    Limits,
    ManifestInvalidError,
    checked_limits,
    checked_path,
    checked_text,
    operate,
)

Json = dict[str, Any]


def supported_manifest_versions() -> tuple[str, ...]:
    return MANIFEST_VERSIONS


def validate_manifest_detailed(source: str, *, limits: Limits = None) -> list[Json]:
    """Returns one diagnostic that lists the manifest's mistakes, or none. It reads no file."""
    return list(_validated(limits, manifest=checked_text(source, "source"))["diagnostics"])


def validate_manifest(source: str, *, limits: Limits = None) -> None:
    """Raises `ManifestInvalidError` for a mistake, and `ValueError` if there is an `extends`."""
    _raise_any(_validated(limits, manifest=checked_text(source, "source")))


def validate_manifest_file(path: str | os.PathLike[str], *, limits: Limits = None) -> None:
    """Validates a manifest with its parents. It reads no policy."""
    _raise_any(_validated(limits, manifest_path=checked_path(path)))


def validate_artifacts(manifest_source: str, bundles: Bundles | None = None) -> list[Json]:
    """Also compiles the policies, as `ActivatedPolicy.from_memory` would."""
    source = checked_text(manifest_source, "manifest_source")
    answer = operate("compile_0_4", manifest=source, bundles={} if bundles is None else bundles)
    return list(answer["diagnostics"])


def parse_manifest(source: str, *, limits: Limits = None) -> Json:
    """Returns a manifest as data. It checks keys and types, but not references or paths."""
    source = checked_text(source, "source")
    return dict(operate("parse_0_4", manifest=source, limits=checked_limits(limits))["manifest"])


def merge_manifests(sources: Iterable[str], *, limits: Limits = None) -> Json:
    """Merges manifests, the base first, and validates the result."""
    chain = [checked_text(source, "each source") for source in sources]
    answer = operate("merge_0_4", manifest_chain=chain, limits=checked_limits(limits))
    return dict(answer["manifest"])


def _validated(limits: Limits, **source: str) -> Any:
    return operate("validate_0_4", limits=checked_limits(limits), **source)


def _raise_any(answer: Json) -> None:
    if answer["diagnostics"]:
        kind = ValueError if answer["has_parents"] else ManifestInvalidError
        raise kind("{code}: {message}".format_map(answer["diagnostics"][0]))
