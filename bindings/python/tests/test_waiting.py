"""More waiting evaluations than the system allows threads. Each test has a limited process."""

import sys
import textwrap

import pytest

from support import ROOT, python_command, run

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the limit is set as Linux does")

PRELUDE = """
import asyncio, collections, contextlib, json, threading, time
from agent_control_specification import *
from support import *

LONG = 120_000

async def judge(control, point="input", value=1):
    return await control.evaluate_intervention_point(point, {point: value})

def start(count, work):
    return asyncio.gather(*(work() for _ in range(count)))

def show(*results):
    counts = collections.Counter(r.verdict.reason or r.verdict.decision.value for r in results)
    print(*(f"{count} {kind}" for kind, count in sorted(counts.items())), sep=", ")

async def serve(respond):
    '''A loopback server that needs no thread.'''
    async def exchange(reader, writer):
        head = (await reader.readuntil(b"\\r\\n\\r\\n")).lower()
        length = int(head.split(b"content-length:")[1].split()[0])
        body = await respond(json.loads(await reader.readexactly(length)))
        writer.write(b"HTTP/1.0 200 OK\\r\\n\\r\\n" + body)
        writer.close()
    server = await asyncio.start_server(exchange, "127.0.0.1", 0, backlog=2000)
    return f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"

def bundled(url):
    check = {"check": {"type": "endpoint", "url": url, "timeout_ms": LONG}}
    return AgentControl.from_native(manifest(annotated=["input"], annotators=check))

@contextlib.contextmanager
def every_thread_taken():
    release, threads = threading.Event(), []
    with contextlib.suppress(RuntimeError):
        while len(threads) < 2000:
            thread = threading.Thread(target=release.wait, daemon=True)
            thread.start()
            threads.append(thread)
    assert len(threads) < 2000, "the limit does not bind"
    yield
    release.set()
    for thread in threads:
        thread.join()
"""


def limited(body, threads=512):
    source = f"{PRELUDE}\nasync def main():\n{textwrap.indent(textwrap.dedent(body), '    ')}"
    command = python_command(source + "\nasyncio.run(main())")
    command.insert(1, "-B")  # The files would belong to another user.
    return run([ROOT / "bindings/limit-threads.sh", str(threads), *command]).splitlines()


def test_bundled_annotators_of_many_runtimes_all_wait_at_once():
    body = """
        everyone = asyncio.Barrier(1000)
        async def respond(_):
            await everyone.wait()
            return b"{}"
        url = await serve(respond)
        controls = [bundled(url) for _ in range(500)]
        show(*await asyncio.gather(*map(judge, controls * 2)))
        print(threading.active_count())
    """
    assert limited(body) == ["1000 allow", "2"]


@pytest.mark.parametrize(("limit", "most"), [(512, 256), (100, 99)])
@pytest.mark.parametrize(
    "control",
    [
        "annotated_control(lambda *_: wait(1), annotator_timeout_ms=LONG)",
        "control_with(policy_dispatcher=SimpleNamespace(evaluate=lambda _: wait(ALLOW)),"
        " policy_timeout_ms=LONG)",
        "control_with({'input': ESCALATE},"
        " approval_resolver=lambda *_: wait(ApprovalOutcome.ALLOW))",
    ],
    ids=["annotators", "dispatchers", "resolvers"],
)
def test_sync_callbacks_queue(control, limit, most):
    body = f"""
        release = threading.Event()
        def wait(answer):
            release.wait()
            return answer
        control = {control}
        runs = start(1000, lambda: control.run(1, int))
        await asyncio.sleep(0)
        assert 1 < threading.active_count() < {most}
        release.set()
        print(sum(run.value for run in await runs))
    """
    assert limited(body, limit) == ["1000"]


def test_time_in_the_queue_is_not_blamed_on_the_annotator():
    # Sixteen rounds of 0.25 seconds are well over the timeout.
    body = """
        control = annotated_control(lambda *_: time.sleep(0.25), annotator_timeout_ms=2500)
        show(*await start(1000, lambda: judge(control)))
    """
    assert limited(body) == ["1000 allow"]


def test_a_hung_annotator_stops_only_the_evaluations_that_need_it():
    body = """
        document = manifest(annotated=["input"])
        document["annotators"]["other"] = {"type": "classifier"}
        document["intervention_points"]["output"]["annotations"] = {"other": {"from": "$"}}
        dispatch = lambda name, *_: name == "other" or threading.Event().wait()
        control = AgentControl.from_native(
            document, SimpleNamespace(dispatch=dispatch), annotator_timeout_ms=LONG
        )
        stuck = start(1000, lambda: judge(control))
        show(*await start(1000, lambda: judge(control, "output")))
        assert not stuck.done()
    """
    assert limited(body) == ["1000 allow"]


def test_a_queue_behind_hung_calls_denies_and_says_why():
    body = """
        control = annotated_control(lambda *_: threading.Event().wait(), annotator_timeout_ms=200)
        results = await start(1000, lambda: judge(control))
        show(*results)
        print(explanation(results[-1]))
    """
    assert limited(body) == [
        "64 runtime_error:annotation_timeout, 936 runtime_error:resource_limit_exceeded",
        "no thread was available: none of 64 earlier calls returned in 0.2 seconds",
    ]


@pytest.mark.parametrize("dispatchers", [1, 200])
def test_annotators_that_evaluate_do_not_deadlock(dispatchers):
    body = f"""
        def make():
            def dispatch(name, config, policy_input):
                if depth := policy_input["snapshot"]["input"]:
                    assert run_sync(judge(control, value=depth - 1)).verdict.decision == "allow"
            control = annotated_control(dispatch, annotator_timeout_ms=LONG)
            return control
        controls = [make() for _ in range({dispatchers})] * {200 // dispatchers}
        show(*await asyncio.gather(*(judge(control, value=2) for control in controls)))
    """
    assert limited(body) == ["200 allow"]


def test_a_cancelled_evaluation_leaves_the_queue():
    body = """
        release, seen = threading.Event(), []
        def dispatch(name, config, policy_input):
            seen.append(policy_input["snapshot"]["input"])
            release.wait()
        control = annotated_control(dispatch, annotator_timeout_ms=LONG)
        ahead = start(200, lambda: judge(control))
        cancelled = asyncio.ensure_future(judge(control, value="cancelled"))
        behind = start(200, lambda: judge(control))
        await asyncio.sleep(0)
        cancelled.cancel()
        await asyncio.wait([cancelled])
        release.set()
        show(*await ahead, *await behind)
        print(set(seen))
    """
    assert limited(body) == ["400 allow", "{1}"]


def test_an_approver_who_was_never_asked_has_not_timed_out():
    body = """
        approval = {"timeout_seconds": 1, "on_timeout": "allow"}
        document = manifest({"input": ESCALATE}, approval=approval)
        hang = lambda *_: threading.Event().wait()
        control = AgentControl.from_native(
            document, approval_resolver=hang, allow_on_approval_timeout=True
        )
        runs = [control.run(1, int) for _ in range(65)]
        runs = await asyncio.gather(*runs, return_exceptions=True)
        print(sum(run.value for run in runs[:64]))
        session = HostSession(control, approval_timeout_seconds=0.02, approval_on_timeout="allow")
        results = (session.input(1) for _ in range(200))
        show(runs[64].result, next(r for r in results if r.verdict.decision != "allow"))
    """
    assert limited(body) == ["64", "2 runtime_error:resource_limit_exceeded"]


def test_requests_to_a_server_queue_by_point():
    body = """
        release = asyncio.Event()
        async def respond(request):
            if request["intervention_point"] == "input":
                await release.wait()
            return b'{"verdict":{"decision":"allow"}}'
        control = AgentControl(HttpRuntimeClient(await serve(respond), timeout=120))
        stuck = start(1000, lambda: judge(control))
        show(*await start(100, lambda: judge(control, "output")))
        release.set()
        show(*await stuck)
    """
    assert limited(body) == ["100 allow", "1000 allow"]


def test_with_no_thread_left_everything_denies_and_then_recovers():
    body = """
        async def respond(_):
            return b'{"verdict":{"decision":"allow"}}'
        url = await serve(respond)
        remote = AgentControl(HttpRuntimeClient(url))
        controls = [bundled(url), annotated_control(lambda *_: 1), remote]
        with every_thread_taken():
            results = [await judge(control) for control in controls]
            results.append(HostSession(controls[1]).input(1))
        show(*results)
        assert all("the system refused to start one" in explanation(each) for each in results)
        show(*[await judge(control) for control in controls])
    """
    assert limited(body) == [
        "1 runtime_error:policy_invocation_failed, 3 runtime_error:resource_limit_exceeded",
        "3 allow",
    ]


def test_go_starts_its_threads_before_the_host_can_take_them_all(monkeypatch):
    monkeypatch.setenv("GOMAXPROCS", "8")
    body = """
        control_with()
        print(len(os.listdir("/proc/self/task")) - threading.active_count())
    """
    assert int(*limited(body)) >= 14
