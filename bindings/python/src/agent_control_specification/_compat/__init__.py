"""Wrappers that programs for Microsoft's SDK import. docs/reference/python-compatibility.md.

`_litellm_guardrail` imports LiteLLM, so the package's root loads it on first use.
"""

from ._autogen import guard_autogen_agent
from ._crewai import guard_crewai_crew
from ._foundry import guard_azure_ai_agents, guard_foundry_agent
from ._litellm_proxy import LiteLLMProxyMiddleware, guard_litellm_proxy
from ._semantic_kernel import guard_semantic_kernel_filter, guard_semantic_kernel_function

__all__ = [
    "LiteLLMProxyMiddleware",
    "guard_autogen_agent",
    "guard_azure_ai_agents",
    "guard_crewai_crew",
    "guard_foundry_agent",
    "guard_litellm_proxy",
    "guard_semantic_kernel_filter",
    "guard_semantic_kernel_function",
]
