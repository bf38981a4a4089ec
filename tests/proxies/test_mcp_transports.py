"""One conversation over each pair of transports, and what only HTTP has."""

import asyncio
import contextlib
import http.server
import json
import subprocess
import sys
import threading
import urllib.error
import urllib.request

import pytest
from listening import ACS, BANK, decisions, listening
from mcp import Client, StdioServerParameters
from mcp.types import ElicitResult

SERVER = [sys.executable, str(BANK / "server.py")]


@pytest.fixture(params=["local", "remote"])
def target(request, tmp_path):
    if request.param == "local":
        yield ["--", *SERVER]
        return
    options = {"env": {"HOME": tmp_path}, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([*SERVER, "http"], **options) as server:
        yield ["--upstream", server.stdout.readline().strip()]
        server.kill()


@pytest.fixture(params=["stdio", "http"])
def proxy(request, target):
    if request.param == "stdio":
        yield StdioServerParameters(command=ACS, args=["mcp-proxy", str(BANK), *target])
        return
    with listening("mcp-proxy", BANK, *target) as process:
        yield process.url + "/mcp"


async def pay(client, amount):
    result = await client.call_tool("pay", {"amount": amount})
    return result.is_error, result.content[0].text


@pytest.mark.parametrize(("mode", "version"), [("legacy", "2025-11-25"), ("auto", "2026-07-28")])
def test_conversation(proxy, mode, version):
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

    async def connected():
        client = Client(proxy, mode=mode, elicitation_callback=approve_below_500)
        async with asyncio.timeout(60), client:
            await talk(client)

    asyncio.run(connected())


def fetch(url, body=None, **headers):
    headers = {name.replace("_", "-"): text for name, text in headers.items()}
    request = urllib.request.Request(url, body and json.dumps(body).encode(), headers)
    try:
        response = urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request)
    except urllib.error.HTTPError as refusal:
        response = refusal
    with response:
        return response.status, response.headers, json.loads(response.read() or "null")


def call(url, name="pay", **headers):
    meta = {"io.modelcontextprotocol/protocolVersion": "2026-07-28"}
    params = {"name": name, "arguments": {"amount": 2}, "_meta": meta}
    mirrored = {"Mcp_Protocol_Version": "2026-07-28", "Mcp_Method": "tools/call", "Mcp_Name": name}
    body = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
    return fetch(url + "/mcp", body, **mirrored | headers)


class Protected(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        metadata = {
            "resource": self.server.url + "/api",
            "authorization_servers": ["https://a.test"],
        }
        self.answer(200 if self.path.endswith("resource/api") else 404, metadata)

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.headers.append(self.headers)
        if self.headers["Authorization"] != "Bearer good":
            return self.answer(401, {})
        tools = [
            {"name": "pay", "inputSchema": {"properties": {"amount": {"x-mcp-header": "Sum"}}}}
        ]
        result = {"tools": tools, "content": [{"type": "text", "text": "paid"}]}
        return self.answer(200, {"jsonrpc": "2.0", "id": request["id"], "result": result})

    def answer(self, status, body):
        self.send_response(status)
        metadata = self.server.url + "/.well-known/oauth-protected-resource/api"
        self.send_header("WWW-Authenticate", f'Bearer resource_metadata="{metadata}"')
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())


@contextlib.contextmanager
def before_protected(*flags):
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Protected) as server:
        server.url, server.headers = f"http://127.0.0.1:{server.server_port}", []
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        with listening("mcp-proxy", BANK, "--upstream", server.url + "/api", *flags) as process:
            yield process.url, server.headers
        server.shutdown()


def test_a_client_learns_where_to_sign_in():
    with before_protected() as (url, _):
        status, headers, _ = call(url)
        metadata_url = headers["WWW-Authenticate"].split('"')[1]
        assert (status, metadata_url.startswith(url)) == (401, True)
        assert fetch(metadata_url)[2] == {
            "resource": url,
            "authorization_servers": ["https://a.test"],
        }
        assert call(url, Authorization="Bearer good")[2]["result"]["content"][0]["text"] == "paid"


def test_headers_must_say_what_the_body_does():
    with before_protected() as (url, received):
        for lie in [{"Mcp_Name": "close_account"}, {"Mcp_Method": "tools/list"}]:
            assert call(url, **lie)[0] == 400
        assert call(url, Authorization="Bearer good", Mcp_Param_Sum="5000")[2]["result"]["isError"]
        assert {headers["Mcp-Method"] for headers in received} == {"tools/list"}
        call(url, Authorization="Bearer good", Mcp_Param_Other="5000")
        assert (received[-1]["Mcp-Param-Sum"], received[-1]["Mcp-Param-Other"]) == ("2", None)


def initialize(url, **headers):
    body = {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": {}}
    status, headers, _ = fetch(url + "/mcp", body, Authorization="Bearer good", **headers)
    return headers["Mcp-Session-Id"] or status


def ping(url, session, **headers):
    body = {"jsonrpc": "2.0", "id": 2, "method": "ping"}
    return fetch(url + "/mcp", body, Mcp_Session_Id=session, **headers)[0]


def test_no_caller_can_end_or_use_anothers_session(tmp_path):
    tokens = {name: name * 32 for name in "abc"}
    (tmp_path / "tokens").write_text("\n".join(f"{name}: {tokens[name]}" for name in tokens))
    flags = ["--token-file", tmp_path / "tokens", "--session-store=memory", "--max-connections=2"]
    with before_protected(*flags) as (url, _):
        session = initialize(url, Acs_Token=tokens["a"])
        assert len({initialize(url, Acs_Token=tokens["b"]) for _ in range(3)}) == 3
        assert initialize(url, Acs_Token=tokens["c"]) == 503
        assert ping(url, session, Acs_Token=tokens["b"], Authorization="Bearer good") == 404
        assert ping(url, session, Acs_Token=tokens["a"], Authorization="Bearer good") == 200


def test_a_bearer_that_nobody_checks_names_no_caller(tmp_path):
    with listening("mcp-proxy", BANK, "--audit-log", tmp_path / "audit", "--", *SERVER) as proxy:
        call(proxy.url, Authorization="Bearer junk")
    assert set(decisions(tmp_path / "audit", "caller")) == {(None,)}


def test_a_session_outlasts_its_bearer_token():
    with before_protected() as (url, received):
        assert ping(url, initialize(url), Authorization="Bearer renewed") == 401
        assert received[-1]["Authorization"] == "Bearer renewed"


def test_a_token_names_its_caller_and_stays_with_the_proxy(tmp_path):
    tokens, audit, token = tmp_path / "tokens", tmp_path / "audit", "t" * 32
    tokens.write_text(f"kit: {token}")
    with before_protected("--token-file", tokens, "--audit-log", audit) as (url, received):
        assert (call(url, Authorization="Bearer good")[0], received) == (401, [])
        assert call(url, Authorization="Bearer " + token)[0] == 401
        assert call(url, Authorization="Bearer good", Acs_Token=token)[0] == 200
    assert token not in "".join(map(str, received))
    assert set(decisions(audit, "caller", "tool")) == {("kit", "pay")}
