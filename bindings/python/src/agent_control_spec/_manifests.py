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
    return _diagnostics(manifest=checked_text(source, "source"), limits=checked_limits(limits))


def validate_manifest(source: str, *, limits: Limits = None) -> None:
    """Raises `ManifestInvalidError` for a mistake, and `ValueError` if there is an `extends`."""
    _raise_any(validate_manifest_detailed(source, limits=limits))


def validate_manifest_file(path: str | os.PathLike[str], *, limits: Limits = None) -> None:
    """Validates a manifest with its parents. It reads no policy."""
    _raise_any(_diagnostics(manifest_path=checked_path(path), limits=checked_limits(limits)))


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


def _diagnostics(**arguments: object) -> list[Json]:
    return list(operate("validate_0_4", **arguments)["diagnostics"])


def _raise_any(diagnostics: list[Json]) -> None:
    if diagnostics:
        raise ManifestInvalidError("{code}: {message}".format_map(diagnostics[0]))
