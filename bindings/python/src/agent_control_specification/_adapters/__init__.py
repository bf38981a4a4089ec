"""Adapters for agent frameworks. None imports its framework before it is used."""

from ._agent_hooks import AcsInterceptor
from ._clients import guard_anthropic_client, guard_openai_client
from ._langchain import guard_langchain_model, guard_langchain_runnable, guard_langchain_tool
from ._mcp import guard_mcp_server, guard_mcp_tool, mcp_approval_resolver
from ._openai_agents import guard_openai_agents_runner

__all__ = [
    "AcsInterceptor",
    "guard_anthropic_client",
    "guard_langchain_model",
    "guard_langchain_runnable",
    "guard_langchain_tool",
    "guard_mcp_server",
    "guard_mcp_tool",
    "guard_openai_agents_runner",
    "guard_openai_client",
    "mcp_approval_resolver",
]
