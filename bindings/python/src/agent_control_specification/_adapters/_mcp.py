"""Servers, clients and tool handlers of the Model Context Protocol."""

from __future__ import annotations

import copy
import dataclasses
import sys
from collections.abc import Callable, Collection, Mapping
from typing import Any, TypeVar, Unpack

from .._concurrency import call_host, settled
from .._control import ENFORCE, AgentControl, Mode, Snapshot
from .._errors import AdapterUnsupportedError, AgentControlBlocked, AgentControlSuspended
from .._generated import InterventionPoint
from .._guards import TOOL_CALL_ID_KEYWORD, Guarded, UnguardableError, guard_tool
from .._json import decode, encode, is_pydantic
from .._library import operate
from .._protocols import ApprovalResolver
from .._results import InterventionPointResult
from .._types import ApprovalResolution, JsonObject
from ._guard import Passage, control_and_target, rebuilding, tool_error_text
from ._proxy import restricted
from ._run import Adapter, AdapterOptions
from ._tool_call import ToolCall, coerce_arguments
from ._versions import require

Server = TypeVar("Server")

# How a request that comes as one mapping can name its members.
_NAME_KEYS = ("name", "tool", "toolName")
_ARGUMENT_KEYS = ("arguments", "args", "input")
_ID_KEYS = ("id", "call_id", "tool_call_id")

_LISTING = ("list_prompts", "list_resource_templates", "list_resources", "list_tools")
_CONNECTING = ("discover", "initialize", "send_ping", "set_logging_level")
# Whatever these add or serve is behind the middleware.
_SERVING = (
    *("add_prompt", "add_resource", "add_tool", "completion", "prompt", "resource", "tool"),
    *("remove_prompt", "remove_tool", "create_initialization_options", "get_capabilities"),
    *("run", "run_sse_async", "run_stdio_async", "run_streamable_http_async", "lifespan"),
    *("session_manager", "sse_app", "streamable_http_app", "_lowlevel_server"),
)


def guard_mcp_server(
    control_or_server: AgentControl | Server,
    server: Server | None = None,
    *,
    control: AgentControl | None = None,
    **options: Unpack[AdapterOptions],
) -> Server:
    """Guards `call_tool` of a server, a client or a session.

    A server also gains middleware, which guards the tool calls that its clients send.
    """
    control, target = control_and_target(control_or_server, server, control)
    adapter = Adapter._of_wrapper(control, options, "raise")
    is_server = _is(target, "mcp.server", "MCPServer") or _is(target, "mcp.server", "Server")
    is_client = _is(target, "mcp", "Client") or _is(target, "mcp", "ClientSession")
    is_real = is_server or is_client
    schemas = _Schemas(target if _is(target, "mcp.server", "MCPServer") else None)
    routes = {
        name: _guard_call_tool(adapter, schemas, method, is_real)
        for name in ("call_tool", "callTool")
        if callable(method := getattr(target, name, None))
    }
    harmless: tuple[str, ...] = _LISTING
    if is_server:
        target.middleware.append(_middleware(adapter, schemas))
        harmless += _SERVING
    elif is_client:
        harmless += _CONNECTING
        routes["list_tools"] = schemas.noting(target.list_tools)
    elif not routes:
        raise AdapterUnsupportedError(f"{type(target).__qualname__} has no method 'call_tool'")
    if not routes:
        # The low-level server only serves, and its transports need the object itself.
        guarded: Server = target
    else:
        guarded = restricted(target, routes, harmless)
    return guarded


def guard_mcp_tool(
    control_or_tool_name: AgentControl | str,
    tool_name_or_handler: str | Callable[..., Any] | None = None,
    handler: Callable[..., Any] | None = None,
    *,
    control: AgentControl | None = None,
    tool_call_id: str | None = None,
    snapshot: Snapshot | None = None,
    mode: Mode = ENFORCE,
    approval_resolver: ApprovalResolver | None = None,
) -> Guarded:
    """Guards one handler, which takes the tool's arguments as its first parameter."""
    given = [control_or_tool_name, tool_name_or_handler, handler]
    match [value for value in (control, *given) if value is not None]:
        case [AgentControl() as chosen, str(name), execute] if callable(execute):
            return guard_tool(
                chosen,
                name,
                execute,
                tool_call_id=tool_call_id,
                snapshot=snapshot,
                mode=mode,
                approval_resolver=approval_resolver,
            )
    raise UnguardableError("pass (control, name, handler), or (name, handler, control=control)")


def mcp_approval_resolver(
    elicit: Callable[[str], Any], *, accept_actions: Collection[str] = ("accept",)
) -> ApprovalResolver:
    """Returns a resolver that asks by `elicit(question)`, and reads the reply's `action`."""
    if isinstance(accept_actions, str):
        raise TypeError("accept_actions must be a list of strings")

    async def resolve(
        point: InterventionPoint, result: InterventionPointResult
    ) -> ApprovalResolution:
        verdict, snapshot = result.verdict, (result.policy_input or {}).get("snapshot")
        asked = {"reason": verdict.reason, "message": verdict.message, "snapshot": snapshot}
        question = operate("approval_question", {"intervention_point": point, **asked})["question"]
        reply = (await call_host(elicit, question, timeout=None)).unwrap()
        action = reply.get("action") if isinstance(reply, Mapping) else getattr(reply, "action", "")
        if action in accept_actions and result.action_identity:
            return ApprovalResolution.allow(result.action_identity)
        return ApprovalResolution.deny()

    return resolve


def _is(value: object, module: str, name: str) -> bool:
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


class _Schemas:
    """A server in this process has its tools' validators, and a client their listed schemas."""

    def __init__(self, server: Any) -> None:
        self._server = server
        self._listed: dict[str, Any] = {}

    def noting(self, list_tools: Callable[..., Any]) -> Callable[..., Any]:
        async def noted(*args: Any, **keywords: Any) -> Any:
            page = await list_tools(*args, **keywords)
            self._listed |= {tool.name: tool.input_schema for tool in page.tools}
            return page

        return noted

    def read(self, name: str, arguments: Any) -> tuple[Any, Callable[[Any], Any]]:
        """Returns the arguments as the tool gets them, and a way to spell judged ones for it.

        May raise ValueError.
        """
        if self._server is None:
            schema = self._listed.get(name)
            return arguments if schema is None else coerce_arguments(schema, arguments), _same
        require("mcp", self._server, "_tool_manager")
        if (tool := self._server._tool_manager.get_tool(name)) is None:
            return arguments, _same
        require("mcp", tool.fn_metadata, "validate_arguments")

        def parse(given: Any) -> Any:
            try:
                return tool.fn_metadata.validate_arguments(copy.deepcopy(given))
            except ValueError:
                return given  # The server will reject them in its own words.

        def spell(judged: Any) -> Any:
            # Spelt out, a default that is made anew each time keeps the value that was judged.
            if decode(encode(parse(spelt := decode(encode(judged))))) == spelt:
                return spelt
            if judged is not shown:
                raise ValueError("the tool's schema changes the transformed arguments")
            return arguments

        return (shown := parse(arguments)), spell


def _same(arguments: Any) -> Any:
    return arguments


def _guard_call_tool(
    adapter: Adapter, schemas: _Schemas, call_tool: Callable[..., Any], is_real: bool
) -> Callable[..., Any]:
    async def guarded(name: Any = None, *args: Any, **keywords: Any) -> Any:
        call_id = keywords.pop(TOOL_CALL_ID_KEYWORD, None)
        request, key = name if isinstance(name, Mapping) else None, "arguments"
        if request is not None:
            key = _only_key(request, _ARGUMENT_KEYS)
            name, arguments = request.get(_only_key(request, _NAME_KEYS)), request.get(key)
            if call_id is None:
                ids = (request.get(id_key) for id_key in _ID_KEYS)
                call_id = next((given for given in ids if isinstance(given, str) and given), None)
        elif args:
            arguments, args = args[0], args[1:]
        else:
            arguments = keywords.pop(key, None)
        if not isinstance(name, str):
            raise AdapterUnsupportedError("call_tool() needs the tool's name")
        guard = adapter._guard_for(keywords.get("context", args[0] if args else None), None)
        call = ToolCall([guard.for_call(keywords)], name, call_id, mcp=is_real)

        def execute(judged: Any) -> Any:
            head = (name, judged) if request is None else ({**request, key: judged},)
            return call_tool(*head, *args, **keywords)

        try:
            return await _run(call, schemas, name, arguments, execute)
        except AgentControlBlocked as block:
            return _tool_error(call.report(block))

    return guarded


async def _run(
    call: ToolCall, schemas: _Schemas, name: str, arguments: Any, execute: Callable[[Any], Any]
) -> Any:
    arguments = {} if arguments is None else arguments
    try:
        shown, spell = schemas.read(name, arguments)
    except ValueError as misfit:
        if call._enforces:
            return _tool_error(str(misfit))
        shown = arguments
    judged = await call.judge_arguments(shown)
    async with call.acting():
        with rebuilding(call._before):
            judged = spell(judged) if call._enforces else arguments
    try:
        result = await settled(execute(judged))
    except Exception as error:
        failure = error
    else:
        return await _judge_result(call, result)
    raise await call.judge_exception(failure)


def _only_key(request: Mapping[str, Any], spellings: tuple[str, ...]) -> str:
    """With two spellings, the policy could judge one while the server reads the other."""
    used = [key for key in spellings if request.get(key) is not None]
    if len(used) > 1:
        raise AdapterUnsupportedError(f"the request has both {' and '.join(used)}")
    return used[0] if used else spellings[0]


async def _judge_result(passage: Passage, result: Any) -> Any:
    """Shows the policy a result as it is on the wire, so one policy serves either end."""
    if not is_pydantic(result):
        return await passage._judge(passage._after, result)
    shown = _as_on_the_wire(result)
    if (judged := await passage._judge(passage._after, shown)) is shown:
        return result
    with rebuilding(passage._after):
        return type(result).model_validate(judged)


def _as_on_the_wire(result: Any) -> Any:
    if is_pydantic(result):
        return result.model_dump(mode="json", by_alias=True, exclude_none=True)
    return result


def _without_output_schemas(listing: Any) -> JsonObject:
    """A client rejects a result that a transform has taken out of its schema."""
    page = _as_on_the_wire(listing)
    tools = [{k: v for k, v in tool.items() if k != "outputSchema"} for tool in page["tools"]]
    return {**page, "tools": tools}


def _tool_error(text: str) -> Any:
    from mcp.types import CallToolResult

    return CallToolResult.model_validate(
        {"content": [{"type": "text", "text": text}], "isError": True}
    )


def _middleware(adapter: Adapter, schemas: _Schemas) -> Callable[..., Any]:
    from mcp import MCPError
    from mcp.types import INVALID_PARAMS, INVALID_REQUEST

    async def guard_tool_calls(context: Any, call_next: Callable[..., Any]) -> Any:
        params = context.params or {}
        if context.method.startswith("tasks/") or (
            context.method == "tools/call" and params.get("task") is not None
        ):
            raise MCPError(INVALID_REQUEST, "a task's result cannot be guarded")
        if (
            context.method == "tools/list"
            and "post_tool_call" in await adapter._guard.flow("tool").bound_points()
        ):
            return _without_output_schemas(await call_next(context))
        if context.method != "tools/call":
            return await call_next(context)
        if not isinstance(name := params.get("name"), str):
            raise MCPError(INVALID_PARAMS, "a tool call needs the tool's name")

        def execute(judged: Any) -> Any:
            return call_next(dataclasses.replace(context, params={**params, "arguments": judged}))

        try:
            call = ToolCall([adapter._guard_for(context, None)], name, None, mcp=True)
            return await _run(call, schemas, name, params.get("arguments"), execute)
        except AgentControlBlocked as block:
            return _tool_error(tool_error_text(block))
        except AgentControlSuspended as suspension:
            return _tool_error(str(suspension))

    return guard_tool_calls
