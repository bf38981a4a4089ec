"""The scripted model, with the routes and the kinds of call that only coding agents use.

A call whose arguments are a text is sent as a custom tool call, and a tool named
`(namespace, name)` is called in that namespace. Both exist only in Responses.
"""

import json

import scripted_model


class AgentModel(scripted_model.ScriptedModel):
    """Keeps requests to count tokens in `requests` too, and says "done" once the replies end."""

    def __init__(self, *replies):
        super().__init__(*replies)
        self.RequestHandlerClass = _Handler


class _Handler(scripted_model._Handler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(request)
        route = self.path.partition("?")[0].rpartition("/")[2].rpartition(":")[2]
        if route in _COUNTS:
            return self.answer(200, "application/json", json.dumps({_COUNTS[route]: 100}))
        reply = self.server.replies.pop(0) if self.server.replies else "done"
        if not isinstance(reply, tuple):
            reply = (reply, []) if isinstance(reply, str) else ("", reply)
        text, calls = reply
        turn = len(self.server.requests)
        calls = [(f"call_{turn}_{index}", *call) for index, call in enumerate(calls)]
        whole, events = _APIS[route](f"id_{turn}", text, calls)
        if request.get("stream") or route == "streamGenerateContent":
            return self.answer(200, "text/event-stream", *map(scripted_model._framed, events))
        return self.answer(200, "application/json", json.dumps(whole))


def _gemini(_reply_id, text, calls):
    parts = [{"text": text}] * bool(text or not calls)
    parts += [{"functionCall": {"name": name, "args": args}} for _, name, args in calls]
    candidate = {"content": {"role": "model", "parts": parts}, "finishReason": "STOP", "index": 0}
    usage = {"promptTokenCount": 1, "candidatesTokenCount": 2, "totalTokenCount": 3}
    whole = {"candidates": [candidate], "usageMetadata": usage}
    return whole, [whole]


def _responses(reply_id, text, calls):
    whole, events = scripted_model._responses(reply_id, text, calls)
    # Items come whole in `output_item.done`, so the deltas need no custom form.
    events = [event for event in events if "function_call_arguments" not in event["type"]]
    arguments = {id: args for id, _, args in calls}
    for item in (event["item"] for event in events if "item" in event):
        if isinstance(item.get("name"), tuple):
            item["namespace"], item["name"] = item["name"]
        if isinstance(arguments.get(item.get("call_id")), str):
            free_text = item.pop("arguments") and arguments[item["call_id"]]
            item |= {"type": "custom_tool_call", "input": free_text}
    return whole, events


_COUNTS = {"count_tokens": "input_tokens", "countTokens": "totalTokens"}
_APIS = scripted_model._APIS | {
    "responses": _responses,
    "generateContent": _gemini,
    "streamGenerateContent": _gemini,
}
