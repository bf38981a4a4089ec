"""A Go runtime inside CPython. A failure here is a hang or a crash, so each has a process."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import textwrap
import urllib.request
import zipfile
from importlib.util import find_spec
from pathlib import Path

import pytest

from support import DEMO, ROOT, acs_serve, loopback_server, python_command, run

PRELUDE = """
import asyncio, gc, os, signal, threading, time
from agent_control_specification import *
from support import *

def decide(control, rounds=1, size=10):
    snapshot = {"tool_call": {"name": "delete_account", "args": "x" * size}}
    async def evaluate():
        for _ in range(rounds):
            result = await control.evaluate_intervention_point("pre_tool_call", snapshot)
            assert result.verdict.reason == "staff_only", result
        assert result.policy_input["snapshot"] == snapshot
    run_sync(evaluate())
    return "decided"

def churn(control):
    '''Allocates enough for Go to collect garbage several times.'''
    return decide(control, rounds=100, size=1_000_000)

def forked(work):
    if (pid := os.fork()) == 0:
        try:
            signal.alarm(150)
            work()
            os._exit(0)
        except BaseException:
            sys.excepthook(*sys.exc_info())
            os._exit(1)
    assert os.waitpid(pid, 0)[1] == 0
"""
ENDLESS_RULE = """
verdict := {"decision": "allow"} if {
    some a in numbers.range(1, 9999)
    some b in numbers.range(1, 9999)
    a + b == input.snapshot.input
}"""

needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="this system has no fork()")
needs_signals = pytest.mark.skipif(os.name == "nt", reason="Windows has no POSIX signals")


def script(source, *arguments):
    return python_command(PRELUDE + textwrap.dedent(source), *arguments)


@pytest.fixture(scope="module")
def site(wheel, tmp_path_factory):
    """A folder from which any Python can import the wheel's package, and gunicorn."""
    folder = tmp_path_factory.mktemp("site")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(folder)
    for name in ("gunicorn", "packaging"):
        (folder / name).symlink_to(Path(find_spec(name).origin).parent)
    return folder


@pytest.fixture
def from_wheel(site, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(site))
    monkeypatch.delenv("ACS_LIBRARY")


@pytest.fixture(params=["this", *os.environ.get("ACS_OTHER_PYTHONS", "").split()])
def each_python(request, from_wheel, monkeypatch):
    """Starts the test's processes with each build of Python that make found."""
    if request.param != "this":
        monkeypatch.setattr(sys, "executable", request.param)


NO_MEMORY_FILES = "sys.platform = 'darwin'"
NO_TEMPORARY_FOLDER = "tempfile.tempdir = os.devnull"


@needs_fork
@pytest.mark.parametrize(
    ("lack", "place"),
    [
        (f"vars(os).pop('memfd_create', None); {NO_TEMPORARY_FOLDER}", "/memfd:"),
        (NO_MEMORY_FILES, "/scratch/"),
        (f"{NO_MEMORY_FILES}; {NO_TEMPORARY_FOLDER}", "/agent_control_specification/"),
    ],
    ids=["no os.memfd_create", "no memfd", "nor a temporary folder"],
)
def test_a_child_finds_a_place_for_its_copy(lack, place, site, from_wheel, tmp_path):
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    source = f"""
        import tempfile
        control, is_linux = AgentControl.from_path(DEMO), sys.platform == "linux"
        {lack}
        def child(generations):
            decide(control, rounds=30, size=1_000_000)
            if is_linux:
                copies = [line for line in open("/proc/self/maps") if "libacs.so (deleted)" in line]
                assert copies and all({place!r} in line for line in copies), copies
            if generations:
                forked(lambda: child(generations - 1))
        forked(lambda: child(1))
    """
    run(script(source), env=os.environ | {"TMPDIR": str(scratch)})
    assert [*scratch.iterdir(), *site.glob("*/tmp*")] == []


@needs_fork
def test_a_child_that_cannot_copy_the_library_denies_and_says_why():
    source = """
        import resource
        control = AgentControl.from_path(DEMO)
        def child():
            resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))
            result = run_sync(control.evaluate_intervention_point("input", {}))
            print(result.verdict.reason, explanation(result), flush=True)
        forked(child)
    """
    output = run(script(source))
    assert output.startswith("runtime_error:policy_invocation_failed after a fork")
    assert "the temporary folder: [Errno 27] File too large" in output


@needs_fork
def test_a_child_waits_on_the_network_as_its_parent_did(each_python):
    source = """
        check = {"check": {"type": "endpoint", "url": sys.argv[1], "timeout_ms": 120_000}}
        control = AgentControl.from_native(manifest(annotated=["input"], annotators=check))
        def shout():
            print(run_sync(control.run("a", str.upper)).value, flush=True)
        shout(), forked(shout), shout()
    """
    with loopback_server(lambda _: (200, b"{}")) as url:
        assert run(script(source, url)) == "A\nA\nA\n"


def test_a_python_without_openssl_decides_and_asks_a_server():
    source = """
        import sys
        sys.modules.pop("ssl", None)
        sys.modules["_ssl"] = None
        from agent_control_specification import *
        remote = AgentControl(HttpRuntimeClient(sys.argv[2]))
        for control in AgentControl.from_path(sys.argv[1]), remote:
            snapshot = {"tool_call": {"name": "delete_account", "args": 1}}
            result = run_sync(control.evaluate_intervention_point("pre_tool_call", snapshot))
            print(result.verdict.reason)
    """
    with acs_serve(DEMO) as url:
        assert run(python_command(source, DEMO, url)) == "staff_only\n" * 2


@needs_fork
def test_children_and_grandchildren_decide_without_the_files(each_python, tmp_path):
    shutil.copytree(DEMO.parent, tmp_path / "agent")
    source = """
        import shutil
        os.chdir(sys.argv[1])
        control, closed = (AgentControl.from_path("agent/manifest.yaml") for _ in range(2))
        closed.runtime_client.close()
        earlier = run_sync(control.run_tool("find_order", 1, str)).pre_tool_call_result
        churn(control)
        shutil.rmtree("agent")
        os.chdir("/")

        def child(generations):
            churn(control)
            assert earlier.policy_input["tool"] == {"name": "find_order"}
            refused = run_sync(closed.evaluate_intervention_point("input", {}))
            assert refused.verdict.reason == "runtime_error:request_invalid"
            gc.collect()
            if generations:
                forked(lambda: child(generations - 1))

        forked(lambda: child(2))
        print(churn(control))
    """
    assert run(script(source, tmp_path)) == "decided\n"


@needs_fork
def test_a_pool_forked_from_a_busy_parent(each_python):
    source = """
        import multiprocessing
        control, annotated = AgentControl.from_path(DEMO), annotated_control(lambda *_: 1)
        run_sync(annotated.run("leaves an idle thread", str))
        busy = threading.Thread(target=decide, args=(control, 10**9), daemon=True)
        busy.start()

        def work(text):
            return churn(control), run_sync(annotated.run(text, str.upper)).value

        with multiprocessing.get_context("fork").Pool(2) as pool:
            print(pool.map(work, "ab"))
    """
    assert run(script(source)) == "[('decided', 'A'), ('decided', 'B')]\n"


@needs_fork
def test_gunicorn_with_preload(each_python, tmp_path):
    application = """
        control = AgentControl.from_path(DEMO)
        decide(control)

        def application(environ, start_response):
            start_response("200 OK", [])
            return [churn(control).encode()]
    """
    (tmp_path / "site_app.py").write_text(PRELUDE + textwrap.dedent(application))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        command = [sys.executable, "-m", "gunicorn", "--preload", "--no-control-socket"]
        command += ["--pythonpath", os.path.dirname(__file__), "--timeout", "120"]
        command += ["--bind", f"fd://{listener.fileno()}", "site_app"]
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        with subprocess.Popen(command, cwd=tmp_path, pass_fds=[listener.fileno()]) as server:
            try:
                direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
                with direct.open(url, timeout=120) as response:
                    assert response.read() == b"decided"
            finally:
                server.terminate()


def test_deep_nesting_is_refused_and_the_next_request_works():
    source = """
        control = AgentControl.from_path(DEMO)
        for depth in (100, 100_000):
            nested = []
            for _ in range(depth):
                nested = [nested]
            result = run_sync(control.evaluate_intervention_point("pre_tool_call", {"a": nested}))
            print(result.verdict.reason)
        print(decide(control))
    """
    assert run(script(source)).split() == ["runtime_error:resource_limit_exceeded"] * 2 + [
        "decided"
    ]


@needs_signals
@pytest.mark.parametrize(
    "control",
    [
        f"rego_control({ENDLESS_RULE!r}, policy_timeout_ms=1000)",
        "annotated_control(lambda *_: time.sleep(999), annotator_timeout_ms=999_000)",
        "control_with({'input': ESCALATE}, approval_resolver=lambda *_: time.sleep(999))",
    ],
    ids=["in Rego", "in an annotator", "in a resolver"],
)
def test_ctrl_c_interrupts(control):
    source = f"""
        signal.signal(signal.SIGINT, signal.default_int_handler)
        control = {control}
        async def main():
            threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
            while True:
                try:
                    await control.run(0, print)
                except AgentControlBlocked:
                    await asyncio.sleep(0)
        asyncio.run(main())
    """
    finished = subprocess.run(script(source), capture_output=True, text=True, timeout=120)
    assert (finished.returncode, finished.stdout) == (-signal.SIGINT, ""), finished.stderr


@needs_signals
def test_a_signal_storm_with_a_handler_set_after_load():
    source = """
        control, received = AgentControl.from_path(DEMO), []
        signal.signal(signal.SIGALRM, lambda *_: received.append(1))
        signal.setitimer(signal.ITIMER_REAL, 0.0002, 0.0002)
        while len(received) < 500:
            decide(control, rounds=10, size=100_000)
        signal.setitimer(signal.ITIMER_REAL, 0)
        print(decide(control))
    """
    assert run(script(source)) == "decided\n"


def test_a_raising_annotator_denies_between_collections():
    source = """
        def interrupt(*_):
            gc.collect()
            raise KeyboardInterrupt
        control = annotated_control(interrupt)
        gc.collect()
        print(run_sync(control.evaluate_intervention_point("input", {"input": 1})).verdict.reason)
    """
    assert run(script(source)) == "runtime_error:annotation_failed\n"


def test_64_annotators_that_need_the_pool_or_each_other():
    source = """
        from concurrent.futures import ThreadPoolExecutor
        together = threading.Barrier(64)

        async def uses_the_pool(*_):
            return await asyncio.to_thread(int)

        async def main():
            asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(1))
            for dispatch in (uses_the_pool, lambda *_: together.wait()):
                control = annotated_control(dispatch, annotator_timeout_ms=120_000)
                results = await asyncio.gather(*(control.run(1, int) for _ in range(64)))
                print(sum(result.value for result in results))

        asyncio.run(main())
    """
    assert run(script(source)) == "64\n64\n"


def test_an_annotator_that_never_returns_does_not_hold_up_exit():
    source = """
        control = annotated_control(lambda *_: threading.Event().wait(), annotator_timeout_ms=20)
        result = asyncio.run(control.evaluate_intervention_point("input", {"input": 1}))
        print(result.verdict.reason)
    """
    assert run(script(source)) == "runtime_error:annotation_timeout\n"


def test_a_paused_evaluation_resumes_on_another_thread():
    source = """
        async def dispatch(*_):
            await gate.wait()
        loop, gate = asyncio.new_event_loop(), asyncio.Event()
        task = loop.create_task(annotated_control(dispatch).run("a", str.upper))
        loop.run_until_complete(asyncio.sleep(0))
        assert not task.done()
        loop.call_soon(gate.set)
        threading.Thread(target=lambda: print(loop.run_until_complete(task).value)).start()
    """
    assert run(script(source)) == "A\n"


def test_a_policy_that_prints_survives_closed_output():
    source = """
        reader, writer = os.pipe()
        os.close(reader)
        os.dup2(writer, 1), os.dup2(writer, 2)
        control = rego_control('verdict := {"decision": "allow"} if print("noise")')
        sys.exit(run_sync(control.run(7, int)).value)
    """
    assert subprocess.run(script(source), timeout=120).returncode == 7


def test_a_second_go_library(tmp_path):
    second = shutil.copy(os.environ["ACS_LIBRARY"], tmp_path)
    source = """
        from agent_control_specification._library import Library
        import ctypes, json
        control, other = AgentControl.from_path(DEMO), Library(sys.argv[1])
        large = json.dumps("x" * 1_000_000).encode()
        def use_other():
            for _ in range(60):
                assert b"sha256" in other.call(0, b"identity", large)
            return "decided"
        from concurrent.futures import ThreadPoolExecutor
        with ThreadPoolExecutor() as pool:
            tasks = [pool.submit(use_other), *(pool.submit(churn, control) for _ in range(2))]
        print(*{task.result() for task in tasks})
    """
    assert run(script(source, second)) == "decided\n"


def test_variables_set_after_the_library_loaded():
    keys = []
    source = f"""
        judge = {{"type": "llm", "provider": "openai_compatible", "model": "m"}}
        judge |= {{"base_url": sys.argv[1], "api_key_env": "LATE_KEY", "prompt": "p"}}
        document = manifest(annotated=["input"], annotators={{"check": judge}})
        control = AgentControl.from_native(document)
        for key in ("first", "second"):
            os.environ["LATE_KEY"] = key
            run_sync(control.evaluate_intervention_point("input", {{"input": "a"}}))
        os.environ["ACS_OPA_TIMEOUT_MS"] = "17"
        endless = rego_control({ENDLESS_RULE!r})
        print(*run_sync(endless.evaluate_intervention_point("input", {{"input": 0}})).diagnostics)
    """
    with loopback_server(lambda r: keys.append(r.headers["Authorization"]) or (400, b"")) as url:
        assert "17" in run(script(source, url))
    assert keys == ["Bearer first", "Bearer second"]


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_memory_threads_and_descriptors_stay_flat():
    sizes = ["--evaluations=600", "--runtimes=20", "--abandoned=200", "--snapshot-bytes=150000"]
    sizes += ["--sessions=100", "--streams=100"]
    assert run([sys.executable, ROOT / "bench/python/soak.py", *sizes]).count("flat:") == 6


def test_stray_bytes_from_an_annotator_are_not_printed():
    source = """
        import socket
        server = socket.create_server(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{server.getsockname()[1]}"
        check = {"check": {"type": "endpoint", "url": url}}
        control = AgentControl.from_native(manifest(annotated=["input"], annotators=check))

        def answer():
            connection, _ = server.accept()
            connection.recv(65536)
            connection.sendall(b"HTTP/1.1 200 OK\\r\\nContent-Length: 2\\r\\n\\r\\n{}stray")
            # The client hangs up once it has seen the stray bytes.
            while connection.recv(65536):
                pass

        thread = threading.Thread(target=answer)
        thread.start()
        result = run_sync(control.evaluate_intervention_point("input", {"input": "hello"}))
        thread.join()
        print(result.verdict.decision.value)
    """
    command = python_command(PRELUDE + textwrap.dedent(source))
    finished = subprocess.run(command, capture_output=True, text=True, timeout=180)
    assert (finished.stdout, finished.stderr) == ("allow\n", "")
