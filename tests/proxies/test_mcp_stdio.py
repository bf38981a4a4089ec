"""The built command, between the official Python client and server."""

import asyncio
import json
import subprocess
import sys

import pytest
from listening import ACS, BANK
from mcp import Client, MCPError, StdioServerParameters

SERVER = ["--", sys.executable, str(BANK / "server.py")]


def converse(talk, *flags):
    async def connected():
        proxy = StdioServerParameters(command=ACS, args=["mcp-proxy", str(BANK), *flags, *SERVER])
        async with asyncio.timeout(60), Client(proxy) as client:
            await talk(client)

    asyncio.run(connected())


def test_client_that_cannot_ask_is_denied():
    async def talk(client):
        result = await client.call_tool("pay", {"amount": 200})
        assert result.is_error
        assert "cannot ask" in result.content[0].text

    converse(talk)


async def list_tools(command, arguments):
    proxy = StdioServerParameters(command=command, args=arguments)
    async with asyncio.timeout(60), Client(proxy) as client:
        return [tool.name for tool in (await client.list_tools()).tools]


def test_the_manuals_client_configuration_starts_a_guarded_server():
    page = (BANK.parents[2] / "docs/mcp-proxy.md").read_text(encoding="utf-8")
    [server] = json.loads(page.split("```json")[1].split("```")[0])["mcpServers"].values()
    here = {
        "acs": ACS,
        "/etc/acs/manifest.yaml": str(BANK / "manifest.yaml"),
        "python": sys.executable,
        "/opt/mail/server.py": str(BANK / "server.py"),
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
    done = run_proxy(BANK, "--snapshot", tmp_path / "agent.json", *SILENT, stdin=CALL)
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
        (["--", str(BANK / "missing")], "cannot start the MCP server"),
        (["--", sys.executable, "-c", "raise SystemExit(9)"], "ended: exit status 9"),
        (["--", sys.executable, "-c", "print('Starting')"], "is not an MCP message"),
        (["--", sys.executable, "-c", "print('x' * (80 << 20))"], "raise max_snapshot_bytes"),
    ],
)
def test_server_that_does_not_work(server, message):
    pipes = dict.fromkeys(["stdin", "stderr"], subprocess.PIPE)
    with subprocess.Popen([ACS, "mcp-proxy", BANK, *server], text=True, **pipes) as proxy:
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
    command = [ACS, "mcp-proxy", BANK, "--", sys.executable, "-c", NOISY]
    with subprocess.Popen(command, text=True, **pipes) as proxy:
        print('{"jsonrpc": "2.0", "id": 7, "method": "ping"}', file=proxy.stdin, flush=True)
        assert json.loads(proxy.stdout.readline()) == {"jsonrpc": "2.0", "id": 7, "result": {}}
        rest, log = proxy.communicate(timeout=60)
    assert (proxy.returncode, rest) == (0, "")
    assert log.count("is not an MCP message") == 3
    assert "SECRET" not in log


def test_resources_can_be_turned_off():
    async def talk(client):
        assert client.server_capabilities.resources is None
        with pytest.raises(MCPError, match="turned off"):
            await client.read_resource("bank://card")

    converse(talk, "--resources", "off")


ANSWER = """'{"jsonrpc": "2.0", "id": %s, "result": %s}' % (id, result)"""
READ = "import json, sys; id = json.dumps(json.loads(input())['id'])"


@pytest.mark.parametrize(
    "server",
    [
        f"{READ}; import subprocess; subprocess.Popen([sys.executable, '-c', 'input()'])",
        "import time; time.sleep(600)",
        "import sys; sys.stdin.read()",
        f"{READ}; result = '{{\"n\": NaN}}'; print({ANSWER}, flush=True); input()",
        f"{READ}; result = '{{}}'; print('Working', {ANSWER}, flush=True); input()",
    ],
    ids=["leaves a child", "stops reading", "is silent", "writes NaN", "prints before its answer"],
)
def test_a_call_gets_an_error_from_a_server_that(server):
    call = json.loads(CALL)
    call["params"]["arguments"] = {"amount": 2, "note": "x" * 1_000_000}
    command = [ACS, "mcp-proxy", BANK, "--stall-timeout=2s", "--upstream-timeout=3s"]
    command += ["--", sys.executable, "-c", server]
    pipes = dict.fromkeys(["stdin", "stdout"], subprocess.PIPE)
    with subprocess.Popen(command, text=True, **pipes) as proxy:
        print("not JSON", json.dumps(call), sep="\n", file=proxy.stdin, flush=True)
        answer = json.loads(proxy.stdout.readline())
        assert answer["id"] == 1
        assert answer["error"]["message"].startswith("acs mcp-proxy: the MCP server")
        assert proxy.communicate(timeout=60)[0] == ""


def test_a_request_that_is_not_json_gets_an_error():
    done = run_proxy(BANK, *SILENT, stdin=CALL.replace('"pay"', "NaN"))
    assert json.loads(done.stdout)["error"]["code"] == -32700


def test_a_clients_error_without_an_id_ends_nothing():
    error = '{"jsonrpc": "2.0", "id": null, "error": {"code": -32700, "message": "bad"}}\n'
    done = run_proxy(BANK, *SILENT, stdin=error + CALL.replace("pay", "unlisted"))
    assert (done.returncode, json.loads(done.stdout)["id"]) == (0, 1)
