"""One loaded manifest, with the host's callbacks. They run on the caller's thread."""

from __future__ import annotations

import logging
from collections.abc import Mapping
from typing import Any, TypedDict

from agent_hooks import Verdict

from agent_control_specification._generated import InterventionPoint
from agent_control_specification._json import decode, encode, explain
from agent_control_specification._library import AgentControlError, read_answer
from agent_control_specification._runtime import Handle, Runtime
from agent_control_specification._steps import PAUSED, answer_with_env
from agent_control_specification._types import read_diagnostics

from ._native import Limits, checked_limits, plain_json, translated

PERF_TELEMETRY_LEVELS = ("off", "external", "full")
POINTS = tuple(point.value for point in InterventionPoint)

_log = logging.getLogger("agent_control_spec")
_REQUEST_STARTS = {
    point: b'{"intervention_point":"%s","snapshot":' % point.encode() for point in (*POINTS, "")
}
# The usual answer. A Verdict is frozen, and building one takes a fifth of a small call.
_PLAIN_ALLOW_TEXT = b'{"verdict":{"decision":"allow"}}'
_PLAIN_ALLOW = Verdict.from_wire(decode(_PLAIN_ALLOW_TEXT)["verdict"])


class Host(TypedDict, total=False):
    """Each callback is an object with the method of its kind, or a plain function."""

    annotator_dispatcher: object
    policy_dispatcher: object
    telemetry_sink: object
    perf_telemetry: str
    limits: Limits
    strict_builtin_errors: bool


class Engine:
    def __init__(
        self,
        source: Mapping[str, str],
        settings: Mapping[str, object],
        invalid: type[ValueError],
        *,
        annotator_dispatcher: object = None,
        policy_dispatcher: object = None,
        telemetry_sink: object = None,
        perf_telemetry: str | None = "off",
        limits: Limits = None,
        strict_builtin_errors: bool = True,
    ) -> None:
        if perf_telemetry not in (*PERF_TELEMETRY_LEVELS, None):
            raise ValueError(f"perf_telemetry must be one of {PERF_TELEMETRY_LEVELS}")
        self._annotator: Any = getattr(annotator_dispatcher, "dispatch", annotator_dispatcher)
        self._policy: Any = getattr(policy_dispatcher, "evaluate", policy_dispatcher)
        self._warm: Any = getattr(policy_dispatcher, "warm", None)
        self._sink: Any = getattr(telemetry_sink, "emit", telemetry_sink)
        self._request_end = b"}" if telemetry_sink is None else b',"telemetry":true}'
        config = {
            **source,
            "api_0_4": decode(plain_json({**settings, "limits": checked_limits(limits)})),
            "strict_builtin_errors": strict_builtin_errors,
            "host_annotators": annotator_dispatcher is not None,
            "host_policies": policy_dispatcher is not None,
            "perf_telemetry": PERF_TELEMETRY_LEVELS.index(perf_telemetry or "off"),
        }
        try:
            self._runtime = Runtime(config)
        except AgentControlError as error:
            raise translated(error, invalid) from None
        self.points = tuple(name for name in POINTS if name in self._runtime.description["points"])

    def warm(self) -> None:
        if self._warm is None:
            return
        for invocation in read_answer(self._runtime.handle.call(b"invocations_0_4"))["invocations"]:
            try:
                self._warm(invocation)
            except Exception as error:
                message = f"the policy dispatcher's warm() raised {type(error).__qualname__}"
                raise RuntimeError(f"runtime_error:policy_invocation_failed: {message}") from error

    def evaluate(self, point: str, context: object) -> Verdict:
        """The point is one of POINTS, or empty for one that is not."""
        handle = self._runtime.handle
        if handle.library.inherited:
            handle = self._runtime.rebuild()
        request = _REQUEST_STARTS[point] + plain_json(context) + self._request_end
        text = handle.library.call(handle.id, b"evaluate", request)
        while text.startswith(PAUSED):
            text = self._answer(handle, decode(text))
        if text == _PLAIN_ALLOW_TEXT:
            return _PLAIN_ALLOW
        answer = decode(text)
        if len(answer) > 1:
            self._report(answer)
        return Verdict.from_wire(answer["verdict"])

    def _report(self, answer: Mapping[str, Any]) -> None:
        reason = answer["verdict"].get("reason")
        if diagnostics := "; ".join(map(str, read_diagnostics(answer))):
            if reason == "runtime_error:request_invalid":
                raise ValueError(f"the context is not a JSON object: {diagnostics}")
            _log.info("%s: %s", reason, diagnostics)
        for event in answer.get("events", ()) if self._sink is not None else ():
            try:
                self._sink(event)
            except Exception:
                _log.exception("the telemetry sink raised")

    def _answer(self, handle: Handle, step: dict[str, Any]) -> bytes:
        try:
            is_io = step["need"] == "io"
            reply = (
                answer_with_env(step) if is_io else encode({"id": step["id"], **self._ask(step)})
            )
            return handle.call(b"answer", reply)
        except BaseException:
            handle.call(b"cancel", encode({"id": step["id"]}))
            raise

    def _ask(self, step: dict[str, Any]) -> dict[str, str]:
        try:
            if step["need"] == "policy":
                output = self._policy(step["invocation"])
            else:
                output = self._annotator(step["name"], step["config"], step["input"])
        except KeyboardInterrupt:
            raise
        except BaseException as error:
            # Its text could quote the context.
            return {"failure": "failed", "detail": f"it raised {type(error).__qualname__}"}
        try:
            return {"output": plain_json(output).decode()}
        except Exception as error:
            return {"failure": "failed", "detail": f"its output is not JSON: {explain(error)}"}
