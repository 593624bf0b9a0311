import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from playwright.sync_api import expect, sync_playwright

import ddf_core as ddf
from ddf_core import col
from ddf_core.events import TaskFinished

pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
NAME = '<img src="x"></template>'


class Gate:
    """Holds the job after its first task."""

    def __init__(self):
        self.opened = threading.Event()

    @ddf.hookimpl
    def ddf_event(self, event):
        if isinstance(event, TaskFinished):
            self.opened.wait(120)


@pytest.fixture
def page():
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        complaints = []
        page.on("console", lambda message: complaints.append(message.text))
        page.on("pageerror", lambda error: complaints.append(str(error)))
        yield page
        assert complaints == []


def test_a_page_follows_a_job_outlives_it_and_saves_it(page, tmp_path):
    gate = Gate()
    with ddf.Session("local", workers=2) as session, ThreadPoolExecutor() as threads:
        page.goto(session.monitor())
        expect(page.locator("#state")).to_have_text("live")
        session.listen(gate)
        frame = ddf.range(1000, partitions=4).with_columns(**{NAME: col("id") % 7})
        counts = threads.submit(frame.group_by(NAME).agg(rows=ddf.count()).to_arrow)
        expect(page.locator(".stage.running")).to_contain_text("1 of 4 tasks")
        expect(page.locator(".card.waiting .name")).to_have_text("to_arrow")
        page.locator(".card", has=page.locator(".name", has_text="with_columns")).click()
        expect(page.locator(".details:visible")).to_contain_text(f"{NAME}: int64")

        gate.opened.set()
        assert counts.result().num_rows == 7
        expect(page.locator(".details:visible")).to_contain_text("1,000")
        with pytest.raises(ddf.TaskError):
            ddf.from_dict({"a": [NAME]}).cast({"a": "int64"}).to_arrow()
        expect(page.locator(".notice.failed")).to_contain_text("Traceback")

    def look_around():
        expect(page.locator("#state")).to_have_text("ended after an error")
        expect(page.locator(".card.failed .name")).to_have_text("cast")
        page.locator("nav a").first.click()
        expect(page.locator(".card.freed .name")).to_have_text("group_by")
        assert page.locator("img").count() == 0

    look_around()
    with page.expect_download() as download:
        page.locator("#save").click()
    download.value.save_as(tmp_path / "saved.html")
    page.goto((tmp_path / "saved.html").as_uri())
    look_around()
