import json
import socket
import threading
import urllib.request
from types import SimpleNamespace

import pytest

import ddf_core as ddf
from ddf_core import events
from ddf_core.monitor.log import Log
from ddf_core.monitor.server import Server


@pytest.fixture
def logged(tmp_path):
    """A current session that writes a log, and `actions()` as the monitor reads them from it."""
    path = tmp_path / "events.jsonl"
    log = Log(path)

    def actions():
        log.refresh()
        assert (log.problem, log.unreadable) == (None, 0)
        return list(log.sessions[-1].actions.values())

    with ddf.Session("local", workers=2, log=path) as session:
        yield SimpleNamespace(session=session, path=path, log=log, actions=actions)


@pytest.fixture
def write(tmp_path):
    """Appends events to the log `write.path`."""

    def append(*happened, session="s"):
        with append.path.open("a") as file:
            file.writelines(json.dumps({**event.record(), "session": session}) + "\n" for event in happened)

    append.path = tmp_path / "written.jsonl"
    return append


@pytest.fixture
def opening():
    """The events up to the start of stage 3, which reads (operator 2) for action 1."""

    def make(host="elsewhere", pid=1, slurm_job=None, text="read", tasks=4, **time):
        assert socket.gethostname() != "elsewhere"
        operators = [
            events.Operator(2, text, text, text, [], [text], 1),
            events.Operator(1, text, text, text, [2], [], 0),
        ]
        return [
            events.SessionStarted(text, text, host, pid, slurm_job, **time),
            events.ActionStarted(1, text, text, operators, 1, 2, **time),
            events.StageStarted(1, 3, text, [[2, 1]], tasks, **time),
        ]

    return make


@pytest.fixture
def server(write):
    server, ending = Server(Log(write.path)), threading.Event()
    thread = threading.Thread(target=server.serve_while, args=[lambda: not ending.is_set()])
    thread.start()
    yield server
    ending.set()
    thread.join()


@pytest.fixture
def get():
    """Fetches a path of the monitor at a URL, past any proxy."""
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def fetch(url, path="", **headers):
        with opener.open(urllib.request.Request(url.replace("/?", f"/{path}?"), headers=headers)) as response:
            return SimpleNamespace(text=response.read().decode(), headers=response.headers)

    return fetch
