"""A stand-in for the part of Azure AI Foundry's agent service that a run with functions uses."""

import json


class FoundryService:
    """One run, which requires each action in turn and is then complete."""

    def __init__(self):
        self.actions, self.messages, self.outputs = [], [], []

    def ask_for(self, *calls):
        tool_calls = [
            {"id": f"call_{at}", "type": "function", "function": {"name": name, "arguments": text}}
            for at, (name, text) in enumerate(calls)
        ]
        action = {"type": "submit_tool_outputs", "submit_tool_outputs": {"tool_calls": tool_calls}}
        self.actions.append(action)

    def __call__(self, request):
        body = json.loads(request.body or "{}")
        answer = self.answer(request.path.partition("?")[0].split("/")[1:], body)
        return 200, json.dumps(answer).encode(), ("Content-Type", "application/json")

    def answer(self, path, body):
        run = {"id": "run_1", "thread_id": "thread_1", "assistant_id": "agent_1"}
        match path:
            case ["threads"]:
                return {"id": "thread_1"}
            case ["threads", "thread_1", "messages"]:
                self.messages.append(body)
                return {"id": "message_1"}
            case ["threads", "thread_1", "runs"]:
                return run | {"status": "queued"}
            case ["threads", "thread_1", "runs", "run_1", "submit_tool_outputs"]:
                self.actions.pop(0)
                self.outputs += [output["output"] for output in body["tool_outputs"]]
                return run | {"status": "in_progress"}
            case ["threads", "thread_1", "runs", "run_1"] if self.actions:
                return run | {"status": "requires_action", "required_action": self.actions[0]}
            case ["threads", "thread_1", "runs", "run_1"]:
                return run | {"status": "completed"}
        raise AssertionError(path)
