"""A view of an object on which only known methods can be called."""

from __future__ import annotations

import enum
import numbers
from collections.abc import Collection, Mapping
from typing import Any, NoReturn

from .._errors import AdapterUnsupportedError
from .._json import is_pydantic

_DATA = (str, bytes, numbers.Number, enum.Enum, list, tuple, dict, set, frozenset, type(None))


def unguarded(route: str) -> AdapterUnsupportedError:
    return AdapterUnsupportedError(
        f"{route} is not guarded, so it is refused; "
        "if it needs no policy, use it on the object that you wrapped"
    )


def restricted(target: object, routes: Mapping[str, Any], harmless: Collection[str] = ()) -> Any:
    """Returns a view that has `routes` at their dotted paths, and the target's own data.

    Any other public method, at any depth, is refused unless it is `harmless`.
    """
    return _Restricted(target, routes, harmless, "")


class _Restricted:
    def __init__(
        self, target: object, routes: Mapping[str, Any], harmless: Collection[str], path: str
    ) -> None:
        vars(self).update(_target=target, _routes=routes, _harmless=harmless, _path=path)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        path = f"{self._path}.{name}" if self._path else name
        if path in self._routes:
            return self._routes[path]
        value = getattr(self._target, name)
        is_data = isinstance(value, _DATA) or (is_pydantic(value) and not hasattr(value, "invoke"))
        if is_data or path in self._harmless:
            return value
        return _Restricted(value, self._routes, self._harmless, path)

    def __setattr__(self, name: str, value: object) -> None:
        setattr(self._target, name, value)

    def __dir__(self) -> list[str]:
        return dir(self._target)

    # `isinstance` asks this, and frameworks choose how to use an object by its class.
    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return _Restricted if self._path else type(self._target)

    def __call__(self, *_args: Any, **_keywords: Any) -> NoReturn:
        raise unguarded(f"{self._path}()" if self._path else "calling the object itself")

    async def __aenter__(self) -> Any:
        if self._path:
            raise unguarded(self._path)
        await self._target.__aenter__()
        return self

    async def __aexit__(self, *details: Any) -> Any:
        return await self._target.__aexit__(*details)


class StandIn:
    """Passes for its target, apart from the methods that a subclass has."""

    def __init__(self, target: Any) -> None:
        vars(self)["_target"] = target

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_target"), name)

    def __setattr__(self, name: str, value: object) -> None:
        setattr(self._target, name, value)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return self._target.__class__  # type: ignore[no-any-return]
