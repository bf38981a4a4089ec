"""A callback that keeps a wrapped runnable from going around its guard."""

from __future__ import annotations

from typing import Any

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.runnables import ensure_config

from ._guard import Guard
from ._langchain_hooks import MODEL_CALLS
from ._scope import Scope, current_scope
from ._versions import unsupported


class Watch(BaseCallbackHandler):  # type: ignore[misc]
    raise_error = run_inline = True

    def __init__(self, guard: Guard, scope: Scope) -> None:
        self._guard, self._judges_models = guard, bool(scope.guards["model"])
        # A run around this one watches the same calls.
        self._unhooked = scope.notes[MODEL_CALLS] = current_scope().notes.get(MODEL_CALLS, set())

    def added_to(self, config: Any) -> Any:
        callbacks = ensure_config(config)["callbacks"]
        if callbacks is None or isinstance(callbacks, list):
            return {**(config or {}), "callbacks": [self, *(callbacks or ())]}
        callbacks = callbacks.copy()
        callbacks.add_handler(self)
        return {**(config or {}), "callbacks": callbacks}

    def on_chain_start(self, *_args: Any, **_details: Any) -> None:
        """A fallback or a retry would take a block for a failure, and carry on."""
        self._guard.raise_if_stopped()

    def on_chat_model_start(self, *_args: Any, run_id: object, **_details: Any) -> None:
        self._unhooked.add(run_id)

    def on_llm_end(self, *_args: Any, run_id: object, **_details: Any) -> None:
        if self._judges_models and run_id in self._unhooked:
            stop = unsupported("langchain-core", "called a model past the adapter's hooks")
            self._guard.stop(stop)
            raise stop

    on_llm_new_token = on_llm_end
