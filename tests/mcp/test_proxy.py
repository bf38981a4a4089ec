"""The built command, between the official Python client and server."""

import asyncio
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from mcp import Client, StdioServerParameters
from mcp.types import ElicitResult

HERE = Path(__file__).parent
ACS = os.environ["ACS_COMMAND"]
SERVER = ["--", sys.executable, str(HERE / "server.py")]


def converse(talk, *flags, **options):
    async def connected():
        proxy = StdioServerParameters(command=ACS, args=["mcp-proxy", str(HERE), *flags, *SERVER])
        async with asyncio.timeout(60), Client(proxy, **options) as client:
            await talk(client)

    asyncio.run(connected())


async def pay(client, amount):
    result = await client.call_tool("pay", {"amount": amount})
    return result.is_error, result.content[0].text


@pytest.mark.parametrize(("mode", "version"), [("legacy", "2025-11-25"), ("auto", "2026-07-28")])
def test_session(mode, version):
    async def approve_below_500(context, params):
        assert params.message.startswith("Approval required for pre_tool_call: large_payment")
        amount = json.loads(params.message.rpartition("Arguments: ")[2])["amount"]
        return ElicitResult(action="accept" if amount < 500 else "decline")

    async def talk(client):
        assert client.protocol_version == version
        assert [tool.name for tool in (await client.list_tools()).tools] == ["pay", "statement"]
        assert (await client.call_tool("close_account")).is_error
        assert (await client.read_resource("bank://hours")).contents[0].text == "9 to 5"

        assert await pay(client, 20) == (False, "paid 20")
        assert await pay(client, 0) == (False, "paid 1")
        assert await pay(client, 200) == (False, "paid 200")
        assert (await pay(client, 700))[0]
        assert await pay(client, 5000) == (True, "Blocked by policy at pre_tool_call: over_limit")

        statement = await client.call_tool("statement")
        assert statement.content[0].text == "card [card] paid [20, 1, 200]"
        assert "4000" not in statement.model_dump_json()

    converse(talk, mode=mode, elicitation_callback=approve_below_500)


def test_client_that_cannot_ask_is_denied():
    async def talk(client):
        is_error, text = await pay(client, 200)
        assert is_error
        assert "cannot ask" in text

    converse(talk)


async def list_tools(command, arguments):
    proxy = StdioServerParameters(command=command, args=arguments)
    async with asyncio.timeout(60), Client(proxy) as client:
        return [tool.name for tool in (await client.list_tools()).tools]


def test_the_manuals_client_configuration_starts_a_guarded_server():
    page = (HERE.parents[1] / "docs/mcp-proxy.md").read_text(encoding="utf-8")
    [server] = json.loads(page.split("```json")[1].split("```")[0])["mcpServers"].values()
    here = {
        "acs": ACS,
        "/etc/acs/manifest.yaml": str(HERE / "manifest.yaml"),
        "python": sys.executable,
        "/opt/mail/server.py": str(HERE / "server.py"),
    }
    command, *arguments = (here.get(word, word) for word in [server["command"], *server["args"]])
    assert asyncio.run(list_tools(command, arguments)) == ["pay", "statement"]


def run_proxy(*arguments, stdin=""):
    command = [ACS, "mcp-proxy", *arguments]
    return subprocess.run(command, input=stdin, capture_output=True, text=True, timeout=60)


CALL = '{"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "pay"}}\n'
SILENT = ["--", sys.executable, "-c", "import sys; sys.stdin.read()"]


def test_snapshot_file_reaches_the_policy(tmp_path):
    (tmp_path / "agent.json").write_text('{"account": {"frozen": true}}', encoding="utf-8-sig")
    done = run_proxy(HERE, "--snapshot", tmp_path / "agent.json", *SILENT, stdin=CALL)
    assert done.returncode == 0
    assert "pre_tool_call: frozen" in json.loads(done.stdout)["result"]["content"][0]["text"]


def test_unbound_point_needs_the_flag(tmp_path):
    (tmp_path / "manifest.yaml").write_text(
        "agent_control_specification_version: 0.3.1-beta\n"
        "policies: {p: {type: test, verdict: {decision: deny, reason: never}}}\n"
        "intervention_points: {pre_tool_call: {policy: {id: p}, policy_target: $.tool_call}}\n"
    )
    refused = run_proxy(tmp_path, *SILENT, stdin=CALL)
    assert (refused.returncode, refused.stdout) == (2, "")
    assert "does not bind post_tool_call" in refused.stderr
    assert "never" in run_proxy(tmp_path, "--unbound-points=skip", *SILENT, stdin=CALL).stdout


@pytest.mark.parametrize(
    ("server", "message"),
    [
        ([], "put the server's command after --"),
        (["--", str(HERE / "missing")], "cannot start the MCP server"),
        (["--", sys.executable, "-c", "raise SystemExit(9)"], "ended: exit status 9"),
        (["--", sys.executable, "-c", "print('Starting')"], "is not an MCP message"),
        (["--", sys.executable, "-c", "print('x' * (80 << 20))"], "raise max_snapshot_bytes"),
    ],
)
def test_server_that_does_not_work(server, message):
    pipes = dict.fromkeys(["stdin", "stderr"], subprocess.PIPE)
    with subprocess.Popen([ACS, "mcp-proxy", HERE, *server], text=True, **pipes) as proxy:
        assert proxy.wait(60) == 2
        assert message in proxy.stderr.read()


NOISY = """
import json, sys, time
print("SECRET banner", '{"jsonrpc": "SECRET"}', '{"jsonrpc": "2.0", "method": "a"} 1', sep="\\n")
call = json.loads(sys.stdin.readline())
print(json.dumps({"jsonrpc": "2.0", "id": call["id"], "result": {}}), flush=True)
time.sleep(600)
"""


def test_server_that_prints_other_lines_and_never_exits():
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    command = [ACS, "mcp-proxy", HERE, "--", sys.executable, "-c", NOISY]
    with subprocess.Popen(command, text=True, **pipes) as proxy:
        print('{"jsonrpc": "2.0", "id": 7, "method": "ping"}', file=proxy.stdin, flush=True)
        assert json.loads(proxy.stdout.readline()) == {"jsonrpc": "2.0", "id": 7, "result": {}}
        rest, log = proxy.communicate(timeout=60)
    assert (proxy.returncode, rest) == (0, "")
    assert log.count("is not an MCP message") == 3
    assert "SECRET" not in log
