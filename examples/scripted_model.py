"""A stand-in for a model provider on 127.0.0.1, so that the examples need no API key.

It speaks chat completions, Responses and Messages, whole or streamed. Each request gets the
next reply: a text, a list of `(tool, arguments)` calls, a pair of both, or an HTTP status to
fail with. A stream waits for `pause` seconds after each event. With `waits_before_end`, it
sends its last events only once `may_end` is set.
"""

import contextlib
import http.server
import json
import threading
import time


class ScriptedModel(http.server.ThreadingHTTPServer):
    def __init__(self, *replies, pause=0):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.replies, self.requests, self.pause = list(replies), [], pause
        self.waits_before_end, self.may_end = False, threading.Event()
        self.url = f"http://127.0.0.1:{self.server_port}"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.may_end.set()
        self.shutdown()
        self.server_close()


class _Handler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(request)
        reply = self.server.replies.pop(0)
        if isinstance(reply, int):
            return self.answer(reply, "application/json", '{"error": {"message": "scripted"}}')
        turn = len(self.server.requests)
        if not isinstance(reply, tuple):
            reply = (reply, []) if isinstance(reply, str) else ("", reply)
        text, calls = reply
        calls = [(f"call_{turn}_{index}", *call) for index, call in enumerate(calls)]
        api = self.path.partition("?")[0].rpartition("/")[2]
        whole, events = _APIS[api](f"id_{turn}", text, calls)
        if not request.get("stream"):
            return self.answer(200, "application/json", json.dumps(whole))
        return self.answer(200, "text/event-stream", *map(_framed, events))

    def answer(self, status, content_type, *texts):
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", len("".join(texts).encode()))
        self.end_headers()
        with contextlib.suppress(ConnectionError):
            for sent, text in enumerate(texts):
                if self.server.waits_before_end and sent == len(texts) - 3:
                    self.server.may_end.wait()
                self.wfile.write(text.encode())
                time.sleep(self.server.pause)

    def log_message(self, *_):
        pass


def _framed(event):
    if isinstance(event, str):
        return f"data: {event}\n\n"
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event)}\n\n"


def _pieces(text):
    return [text[start : start + 3] for start in range(0, len(text), 3)]


def _chat(reply_id, text, calls):
    head = {"id": reply_id, "created": 1, "model": "scripted"}
    usage = {"prompt_tokens": 1, "completion_tokens": 2, "total_tokens": 3}
    tool_calls = [
        {"id": id, "type": "function", "function": {"name": name, "arguments": json.dumps(args)}}
        for id, name, args in calls
    ]
    message = {"role": "assistant", "content": text or None}
    message |= {"tool_calls": tool_calls} if calls else {}
    end = {"index": 0, "finish_reason": "tool_calls" if calls else "stop"}
    whole = head | {"object": "chat.completion", "choices": [end | {"message": message}]}

    deltas = [{"role": "assistant"}, *({"content": piece} for piece in _pieces(text))]
    deltas += [{"tool_calls": [call | {"index": index}]} for index, call in enumerate(tool_calls)]
    choices = [*({"index": 0, "delta": delta} for delta in deltas), end | {"delta": {}}]
    head |= {"object": "chat.completion.chunk"}
    events = [head | {"choices": [choice]} for choice in choices]
    return whole | {"usage": usage}, [*events, head | {"choices": [], "usage": usage}, "[DONE]"]


def _responses(reply_id, text, calls):
    part = {"type": "output_text", "text": text, "annotations": []}
    message = {"type": "message", "role": "assistant", "content": [part]}
    output = [message] * bool(text or not calls) + [
        {"type": "function_call", "call_id": id, "name": name, "arguments": json.dumps(args)}
        for id, name, args in calls
    ]
    for index, item in enumerate(output):
        item |= {"id": f"{reply_id}_{index}", "status": "completed"}
    head = {"id": reply_id, "object": "response", "created_at": 1, "model": "scripted"}
    usage = {"input_tokens": 1, "output_tokens": 2, "total_tokens": 3}
    usage |= {"input_tokens_details": {"cached_tokens": 0}}
    usage |= {"output_tokens_details": {"reasoning_tokens": 0}}
    whole = head | {"status": "completed", "output": output, "usage": usage}

    events = [("created", {"response": head | {"status": "in_progress", "output": []}})]
    for index, item in enumerate(output):
        empty = {"arguments": ""} if item is not message else {"content": []}
        events.append(("output_item.added", {"output_index": index, "item": item | empty}))
        place = {"item_id": item["id"], "output_index": index}
        if item is not message:
            events.append(("function_call_arguments.delta", place | {"delta": item["arguments"]}))
        else:
            place |= {"content_index": 0}
            events.append(("content_part.added", place | {"part": part | {"text": ""}}))
            events += [("output_text.delta", place | {"delta": piece}) for piece in _pieces(text)]
        events.append(("output_item.done", {"output_index": index, "item": item}))
    events.append(("completed", {"response": whole}))
    return whole, [
        {"type": f"response.{kind}", "sequence_number": number, **members}
        for number, (kind, members) in enumerate(events)
    ]


def _messages(reply_id, text, calls):
    content = [{"type": "text", "text": text}] * bool(text or not calls) + [
        {"type": "tool_use", "id": id, "name": name, "input": args} for id, name, args in calls
    ]
    head = {"id": reply_id, "type": "message", "role": "assistant", "model": "scripted"}
    head |= {"usage": {"input_tokens": 1, "output_tokens": 2}}
    end = {"stop_reason": "tool_use" if calls else "end_turn"}

    events = [{"type": "message_start", "message": head | {"content": []}}]
    for index, block in enumerate(content):
        if block["type"] == "tool_use":
            empty, pieces = {"input": {}}, _pieces(json.dumps(block["input"]))
            deltas = [{"type": "input_json_delta", "partial_json": piece} for piece in pieces]
        else:
            empty, deltas = {"text": ""}, [{"type": "text_delta", "text": p} for p in _pieces(text)]
        at = {"index": index}
        events.append(at | {"type": "content_block_start", "content_block": block | empty})
        events += [at | {"type": "content_block_delta", "delta": delta} for delta in deltas]
        events.append(at | {"type": "content_block_stop"})
    events.append({"type": "message_delta", "delta": end, "usage": {"output_tokens": 2}})
    return head | end | {"content": content}, [*events, {"type": "message_stop"}]


_APIS = {"completions": _chat, "responses": _responses, "messages": _messages}
