import json
import signal
import subprocess
import sys
from urllib.error import HTTPError, URLError

import psutil
import pytest
from backends.scripts import asked

import ddf_core as ddf
from ddf_core import events

DDF = [sys.executable, "-m", "ddf_core"]


@pytest.mark.parametrize("path", ["", "update", "saved", "other"])
def test_every_request_needs_the_token(server, get, path):
    for token in "", "%C3%A9", server.token[:-1], server.token + "a":
        with pytest.raises(HTTPError, match="403"):
            get(server.url.replace(server.token, token), path)


def test_it_answers_only_on_loopback_and_by_loopbacks_names(server, get):
    assert server.server_address[0] == "127.0.0.1"
    for host in "localhost:9000", "127.0.0.1", "[::1]:80":
        assert "<!doctype html>" in get(server.url, Host=host).text
    for host in "site.invalid", "localhost.site.invalid", "127.0.0.1.site.invalid:80", "":
        with pytest.raises(HTTPError, match="403"):
            get(server.url, Host=host)


def test_the_page_may_load_nothing_and_the_saved_file_has_no_token(server, get, write, opening, capfd):
    write(*opening())
    saved = get(server.url, "saved")
    policy = saved.headers["Content-Security-Policy"]
    assert policy.startswith("default-src 'none'; script-src 'sha256-")
    assert "unsafe" not in policy
    assert saved.headers["Referrer-Policy"] == "no-referrer"
    assert "http:" not in saved.text and "https:" not in saved.text
    assert server.token not in saved.text + "".join(capfd.readouterr())


def test_an_update_shows_what_has_happened_since(server, get, write, opening):
    write(*opening())
    first = json.loads(get(server.url, "update").text)
    assert "0 of 4 tasks" in first["view"]
    write(events.TaskFinished(3, 0, "h:1/1", 0.0, 1.0, 5, 5, {}))
    assert "1 of 4 tasks" in get(f"{server.url}&seen={first['revision']}", "update").text


def test_a_sessions_monitor_shows_earlier_actions_and_ends_with_it(get):
    with ddf.Session("local") as session:
        ddf.range(1234).to_arrow()
        url = session.monitor()
        assert "1,234 rows" in get(url, "update").text
        commands = asked(psutil.Process().children(), psutil.Process.cmdline)
        [process] = [each for each, command in commands if "ddf_core.monitor" in command]
        assert url.partition("token=")[2] not in str([process.cmdline(), process.environ()])
    with pytest.raises(URLError):
        get(url)


def test_the_monitor_and_its_log_end_with_a_killed_driver(tmp_path):
    job = "import sys, ddf_core as ddf; print(ddf.Session(scratch=sys.argv[1]).monitor()); input()"
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-uc", job, tmp_path], **pipes) as driver:
        assert driver.stdout.readline().startswith(b"http://127.0.0.1:")
        driver.kill()
        assert driver.stderr.read() == b""  # The monitor shares this pipe, so it ends when the monitor has.
    assert list(tmp_path.iterdir()) == []


def test_the_command_waits_for_its_log_and_hints_at_a_tunnel(get, write, opening):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([*DDF, "monitor", write.path], **pipes) as command:
        try:
            url = command.stdout.readline().strip()
            assert "Waiting for the job" in get(url, "update").text
            write(*opening(text="arrived"))
            assert "arrived" in get(url, "update").text
        finally:
            command.send_signal(signal.SIGTERM)
        assert "ssh -N -L" in command.stderr.read()
    assert command.returncode == 0


def test_the_command_saves_a_file_or_says_why_not(write, opening, tmp_path):
    def save(log, target):
        return subprocess.run([*DDF, "monitor", log, "--html", target], capture_output=True, text=True)

    write(*opening(text="recorded"))
    assert "is the log itself" in save(write.path, write.path).stderr
    assert save(write.path, tmp_path / "job.html").returncode == 0
    assert "recorded" in (tmp_path / "job.html").read_text()
    assert "is no event log" in save(tmp_path / "job.html", tmp_path / "again.html").stderr
