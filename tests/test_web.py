"""The example page, in headless Chromium."""

import os
import re
import shutil
import subprocess
import sys

import pytest
from harness import ROOT
from playwright.sync_api import expect, sync_playwright

from demo import manual

OFFLINE = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]


@pytest.fixture
def page(cluster, db):
    manual.load(db)
    db.execute(manual.CREATE_INDEX)
    app = [sys.executable, ROOT / "examples/web/app.py"]
    environment = cluster.environment(db.info.dbname) | {"PORT": "0"}
    with (
        subprocess.Popen(app, env=environment, stdout=subprocess.PIPE, text=True) as server,
        sync_playwright() as playwright,
    ):
        try:
            url = re.search(r"http\S+", server.stdout.readline())[0]
            chromium = shutil.which("chromium")  # None is Playwright's own
            browser = playwright.chromium.launch(executable_path=chromium, args=OFFLINE)
            page = browser.new_page(viewport={"width": 960, "height": 520})
            page.goto(url)
            yield page
        finally:
            server.terminate()


def type_query(page, text):
    page.get_by_role("searchbox").clear()
    page.get_by_role("searchbox").press_sequentially(text)
    expect(page.get_by_role("status")).to_contain_text(f"“{text}”", timeout=60_000)


def test_a_reader_searches_and_narrows(page, db):
    type_query(page, "logicl replic")
    expect(page.locator("article")).to_have_count(10)
    expect(page.locator("article h2").first.locator("b")).to_have_text(["Logical", "Replication"])
    expect(page.locator("article p").first.locator("b").first).to_be_visible()
    if path := os.environ.get("SCREENSHOT"):
        page.screenshot(path=path)

    facet = page.get_by_role("button", name="Reference")
    count = db.value(
        """SELECT count(*) FROM (SELECT * FROM manual WHERE part = 'Reference' OFFSET 0) m
           WHERE (title, body) @@@ bm25_prefix('logicl replic', typos => 1)"""
    )
    expect(facet.locator("span")).to_have_text(str(count))
    facet.click()
    expect(page.locator("article small")).to_have_text(["Reference"] * min(count, 10))

    markup = "<i>quokka</i> & co"
    db.execute("INSERT INTO manual (title, body, part) VALUES (%s, %s, %s)", [markup] * 3)
    type_query(page, "<i>quokka")
    expect(page.locator("article > *")).to_have_text([markup, markup, re.compile("<i>quokka</i>")])
    expect(page.locator("i")).to_have_count(0)
