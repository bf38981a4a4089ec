import json
import uuid

import pytest
from openai import AsyncOpenAI
from pydantic import BaseModel, Field
from semantic_kernel import Kernel
from semantic_kernel.connectors.ai import FunctionChoiceBehavior, PromptExecutionSettings
from semantic_kernel.connectors.ai.open_ai import OpenAIChatCompletion
from semantic_kernel.contents import ChatHistory
from semantic_kernel.exceptions import KernelInvokeException
from semantic_kernel.functions import FunctionResult, KernelArguments, kernel_function

from adapters.policy import SECRET, TOOL_POINTS, control_at
from agent_control_specification import guard_semantic_kernel_filter, guard_semantic_kernel_function
from support import blocked, control_with, transform


class Order(BaseModel):
    note: str
    id: str = Field(default_factory=lambda: uuid.uuid4().hex)


class Shop:
    def __init__(self):
        self.ran = []

    @kernel_function
    def refund(self, note: str, amount: int = 1, force: bool = True) -> str:
        self.ran.append((note, amount, force))
        return f"done by {SECRET}"

    @kernel_function
    def place(self, order: Order, kernel: Kernel) -> str:
        self.ran.append(order)
        return "placed"

    @kernel_function
    def fail(self) -> str:
        raise ValueError(SECRET)


@pytest.fixture
def shop():
    return Shop()


@pytest.fixture
def kernel(model, shop):
    kernel = Kernel()
    client = AsyncOpenAI(base_url=model.url, api_key="none")
    kernel.add_service(OpenAIChatCompletion("gpt-4o", async_client=client))
    kernel.add_plugin(shop, "shop")
    return kernel


@pytest.fixture(params=["filter", "function"])
def guarded(request, kernel):
    def guard(control, name, **options):
        function = kernel.get_function("shop", name)
        if request.param == "function":
            return guard_semantic_kernel_function(control, function, **options)
        kernel.add_filter("function_invocation", guard_semantic_kernel_filter(control, **options))
        return function

    return guard


async def chat(kernel):
    choice = FunctionChoiceBehavior.Auto(filters={"excluded_functions": ["shop-place"]})
    settings = PromptExecutionSettings(function_choice_behavior=choice)
    history = ChatHistory(system_message="Help.")
    return await kernel.get_service().get_chat_message_content(history, settings, kernel=kernel)


async def test_arguments_and_results_are_redacted(kernel, shop, guarded):
    arguments = KernelArguments(note=SECRET)
    result = await guarded(control_at(*TOOL_POINTS), "refund").invoke(kernel, arguments)
    assert isinstance(result, FunctionResult)
    assert (result.value, shop.ran) == ("done by [hidden]", [("[hidden]", 1, True)])
    assert arguments == {"note": SECRET}


async def test_the_policy_sees_conversions_and_defaults(kernel, shop, guarded):
    control = control_at()
    function = guarded(control, "refund")
    await function(kernel, note="a", amount="-5", unused=object())
    await kernel.invoke(function, note="b", force="false")
    shown = [snapshot["tool_call"] for snapshot in control.snapshots("pre_tool_call")]
    assert shop.ran == [("a", -5, True), ("b", 1, True)]
    assert shown == [
        {"name": "refund", "args": {"note": note, "amount": amount, "force": force}}
        for note, amount, force in shop.ran
    ]


@pytest.mark.parametrize("note", ["plain", SECRET])
async def test_a_function_gets_the_model_that_was_judged(kernel, shop, guarded, note):
    control = control_at("pre_tool_call")
    await guarded(control, "place").invoke(kernel, order={"note": note})
    [order], [shown] = shop.ran, control.snapshots("pre_tool_call")
    assert shown["tool_call"]["args"] == {"order": {"note": note, "id": order.id}}
    assert order.note == note.replace(SECRET, "[hidden]")


@pytest.mark.parametrize("change", [(".force", "false"), (".amount", "many"), ("", "text")])
async def test_a_transform_that_the_kernel_would_alter_blocks(kernel, shop, guarded, change):
    function = guarded(control_with({"pre_tool_call": transform(*change)}), "refund")
    with blocked("transform_invalid", "pre_tool_call"):
        await function.invoke(kernel, note="a")
    assert shop.ran == []


async def test_a_denied_function_does_not_run(kernel, shop, guarded):
    with pytest.raises(KernelInvokeException) as wrapped:
        await kernel.invoke(guarded(control_at("pre_tool_call"), "refund"), note="forbidden")
    assert (wrapped.value.__cause__.result.verdict.reason, shop.ran) == ("forbidden", [])


async def test_evaluate_only_changes_nothing(kernel, shop, guarded):
    function = guarded(control_at(*TOOL_POINTS), "refund", mode="evaluate_only")
    result = await function.invoke(kernel, note="forbidden")
    assert (result.value, shop.ran) == (f"done by {SECRET}", [("forbidden", 1, True)])


async def test_a_streamed_function_is_refused(kernel, shop, guarded):
    with blocked("adapter_unsupported"):
        await anext(guarded(control_at(), "refund").invoke_stream(kernel, note="a"))
    assert shop.ran == []


def test_a_plugin_cannot_take_an_unguarded_copy(kernel):
    function = guard_semantic_kernel_function(control_at(), kernel.get_function("shop", "refund"))
    with blocked("adapter_unsupported"):
        kernel.add_function("other", function)


@pytest.mark.parametrize("kind", ["function_invocation", "auto_function_invocation"])
async def test_a_models_call_is_guarded(kernel, shop, model, kind):
    model.replies += [[("shop-refund", {"note": SECRET})], "ok"]
    kernel.add_filter(kind, guard_semantic_kernel_filter(control_at(*TOOL_POINTS)))
    await chat(kernel)
    assert shop.ran == [("[hidden]", 1, True)]
    assert model.requests[1]["messages"][-1]["content"] == "done by [hidden]"


async def test_a_function_filter_tells_the_model_of_a_block(kernel, shop, model):
    model.replies += [[("shop-refund", {"note": "forbidden"})], "ok"]
    kernel.add_filter("function_invocation", guard_semantic_kernel_filter(control_at(*TOOL_POINTS)))
    await chat(kernel)
    assert "blocked pre_tool_call (forbidden)" in model.requests[1]["messages"][-1]["content"]
    assert shop.ran == []


async def test_an_automatic_filter_judges_errors_and_raises_blocks(kernel, shop, model):
    model.replies += [[("shop-fail", {})], [("shop-refund", {"note": "forbidden"})]]
    control = control_at(*TOOL_POINTS)
    kernel.add_filter("auto_function_invocation", guard_semantic_kernel_filter(control))
    with blocked("forbidden", "pre_tool_call"):
        await chat(kernel)
    assert model.requests[1]["messages"][-1]["content"].endswith("[hidden]")
    assert control.snapshots("pre_tool_call")[0]["tool_call"]["id"] == "call_1_0"


async def test_the_model_still_hears_of_arguments_that_do_not_convert(kernel, shop, model):
    model.replies += [[("shop-refund", {"note": "a", "amount": "many"})], "ok"]
    kernel.add_filter("auto_function_invocation", guard_semantic_kernel_filter(control_at()))
    await chat(kernel)
    assert "Parameter amount" in model.requests[1]["messages"][-1]["content"]
    assert shop.ran == []


async def test_a_prompt_function_is_guarded(kernel, model):
    model.replies += [f"It is {SECRET}"]
    kernel.add_filter("function_invocation", guard_semantic_kernel_filter(control_at(*TOOL_POINTS)))
    result = await kernel.invoke_prompt("Say {{$word}}", word=SECRET)
    assert "Say [hidden]" in json.dumps(model.requests)
    assert str(result) == "It is [hidden]"
    assert SECRET not in repr(result.value)
