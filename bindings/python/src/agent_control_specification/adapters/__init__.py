"""The kit that the adapters in this package are built from. docs/adapter-kit.md is its manual."""

from .._adapters._model_call import ModelCall, ResponseShape
from .._adapters._run import Adapter, AdapterOptions, Run
from .._adapters._text import TEXT
from .._adapters._tool_call import ToolCall, ToolPaused, coerce_arguments

__all__ = [
    "TEXT",
    "Adapter",
    "AdapterOptions",
    "ModelCall",
    "ResponseShape",
    "Run",
    "ToolCall",
    "ToolPaused",
    "coerce_arguments",
]
