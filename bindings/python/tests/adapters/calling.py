"""Lets one test drive both the sync and the async form of a method."""

import contextlib
import inspect


async def done(value):
    return await value if inspect.isawaitable(value) else value


async def items(stream):
    return [item async for item in stream] if hasattr(stream, "__aiter__") else list(stream)


@contextlib.asynccontextmanager
async def entered(manager):
    async with contextlib.AsyncExitStack() as stack:
        if hasattr(manager, "__aenter__"):
            yield await stack.enter_async_context(manager)
        else:
            yield stack.enter_context(manager)
