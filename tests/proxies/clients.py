"""The official clients of the three APIs, behind one way to hold a conversation."""

import json

import anthropic
import openai

ERRORS = (openai.APIError, anthropic.APIError)
SCHEMA = {"type": "object", "properties": {"amount": {"type": "integer"}}}


class Conversation:
    """`text`, `calls` and `end` are those of the latest reply, and `seen` is all streamed text."""

    def __init__(self, url, streams=False, key="sk-PRIVATE", **headers):
        self.client = self.connect(url, api_key=key, default_headers=headers, timeout=60)
        self.streams, self.history, self.seen = streams, [], ""

    def connect(self, url, **options):
        return openai.OpenAI(base_url=url + "/v1", **options)

    def say(self, text):
        self.history.append({"role": "user", "content": text})
        return self.send()

    def answer(self, result):
        self.history += [self.result(call_id, result) for call_id in self.call_ids]
        return self.send()

    def send(self):
        self.text, calls, self.end = self.exchange()
        self.call_ids, self.calls = [call[0] for call in calls], [call[1:] for call in calls]
        return self


class Chat(Conversation):
    def exchange(self):
        api = self.client.chat.completions
        tools = [{"type": "function", "function": {"name": "pay", "parameters": SCHEMA}}]
        request = {"model": "m", "messages": self.history, "tools": tools}
        if self.streams:
            state = openai.lib.streaming.chat.ChatCompletionStreamState()
            for chunk in api.create(**request, stream=True):
                state.handle_chunk(chunk)
                self.seen += "".join(choice.delta.content or "" for choice in chunk.choices)
            [choice] = state.get_final_completion().choices
        else:
            [choice] = api.create(**request).choices
        self.history.append(choice.message.to_dict())
        calls = [
            (call.id, call.function.name, json.loads(call.function.arguments))
            for call in choice.message.tool_calls or []
        ]
        return choice.message.content or "", calls, choice.finish_reason == "stop"

    def result(self, call_id, text):
        return {"role": "tool", "tool_call_id": call_id, "content": text}


class Responses(Conversation):
    def exchange(self):
        tools = [{"type": "function", "name": "pay", "parameters": SCHEMA}]
        request = {"model": "m", "input": self.history, "tools": tools}
        if self.streams:
            with self.client.responses.stream(**request) as stream:
                for event in stream:
                    self.seen += event.delta if event.type == "response.output_text.delta" else ""
                response = stream.get_final_response()
        else:
            response = self.client.responses.create(**request)
        self.history += [item.to_dict(warnings=False) for item in response.output]
        items = [item for item in response.output if item.type == "function_call"]
        calls = [(item.call_id, item.name, json.loads(item.arguments)) for item in items]
        return response.output_text, calls, not calls

    def result(self, call_id, text):
        return {"type": "function_call_output", "call_id": call_id, "output": text}


class Messages(Conversation):
    def connect(self, url, **options):
        return anthropic.Anthropic(base_url=url, **options)

    def exchange(self):
        tools = [{"name": "pay", "input_schema": SCHEMA}]
        request = {"model": "m", "max_tokens": 9, "messages": self.history, "tools": tools}
        if self.streams:
            with self.client.messages.stream(**request) as stream:
                for piece in stream.text_stream:
                    self.seen += piece
                message = stream.get_final_message()
        else:
            message = self.client.messages.create(**request)
        content = [block.to_dict() for block in message.content]
        self.history.append({"role": "assistant", "content": content})
        calls = [(use["id"], use["name"], use["input"]) for use in content if "input" in use]
        text = "".join(block.get("text", "") for block in content)
        return text, calls, message.stop_reason == "end_turn"

    def result(self, call_id, text):
        block = {"type": "tool_result", "tool_use_id": call_id, "content": text}
        return {"role": "user", "content": [block]}


APIS = [Chat, Responses, Messages]
