"""The manual and the notebooks in JupyterLab, after `saltlib init`."""

import json
import os
import subprocess
import sys
import time
from urllib.parse import urlencode

import nbformat
import pytest
from browsers import launch_browser
from playwright.sync_api import expect

from saltlib.cli import main

pytestmark = pytest.mark.slow
TIMEOUT_SECONDS = 60
OFFLINE_OPTIONS = [
    "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    "--LabApp.news_url=None",
    "--LabApp.extension_manager=readonly",
]


@pytest.fixture(scope="module")
def lab_server(tmp_path_factory):
    """Yield the URL and token of a server on a new copy of the project."""
    directory = tmp_path_factory.mktemp("copy")
    home = tmp_path_factory.mktemp("jupyter")
    main(["init", str(directory)])
    environment = {f"JUPYTER_{part}_DIR": str(home) for part in ("CONFIG", "DATA", "RUNTIME")}
    command = [
        sys.executable,
        "-m",
        "jupyterlab",
        "--no-browser",
        "--allow-root",
        "--ip=127.0.0.1",
        *OFFLINE_OPTIONS,
    ]
    with subprocess.Popen(command, cwd=directory, env=os.environ | environment) as server:
        try:
            deadline = time.monotonic() + TIMEOUT_SECONDS
            # The server writes the page that opens it after the file that describes it.
            while not list(home.glob("jpserver-*-open.html")):
                assert server.poll() is None and time.monotonic() < deadline
                time.sleep(0.1)
            yield json.loads(next(home.glob("jpserver-*.json")).read_text("utf-8"))
        finally:
            server.terminate()


def test_manual_links_open_pages_and_notebooks(lab_server):
    with launch_browser("Chromium") as browser:
        page = browser.new_page()
        page.set_default_timeout(1000 * TIMEOUT_SECONDS)
        page.goto(f"{lab_server['url']}lab/tree/docs?{urlencode({'token': lab_server['token']})}")
        page.locator(".jp-DirListing-item", has_text="companions.md").click(button="right")
        page.get_by_text("Open With").click()
        page.get_by_role("menuitem", name="Markdown Preview").click()
        for link, file, heading in [
            ("small voice", "small-voice.md", "The small voice"),
            ("notebook 08", "08_tacotron2.ipynb", "Does SALT help"),
        ]:
            page.get_by_role("tab", name="companions.md").click()
            preview = page.get_by_role("tabpanel", name="companions.md")
            preview.get_by_role("link", name=link, exact=True).first.click()
            title = page.get_by_role("tabpanel", name=file).get_by_role("heading", level=1)
            expect(title).to_contain_text(heading, timeout=1000 * TIMEOUT_SECONDS)


def test_text_box_accepts_composition_and_run_all_shows_error(lab_server):
    """Both share one kernel, whose start takes most of the time."""
    sources = [
        "from IPython.display import HTML\nfrom saltlib.study import lesson\n"
        "lesson.listen = lambda text: HTML('')\nlesson.show_text_box('')",
        "profile = 'tiny'\ncorpus = 'absent'",
        "from saltlib.study.notebook import open_study\nopen_study(globals()).corpus",
        *["\n" * 20] * 5,
    ]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, sources)))
    notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python", "language": "python"}
    nbformat.write(notebook, f"{lab_server['root_dir']}/box.ipynb")
    with launch_browser("Chromium") as browser:
        page = browser.new_page()
        timeout = 1000 * TIMEOUT_SECONDS
        page.set_default_timeout(timeout)
        page.goto(f"{lab_server['url']}lab/tree/box.ipynb?reset&{urlencode({'token': lab_server['token']})}")
        page.get_by_text("| Idle").wait_for()
        page.get_by_role("menuitem", name="Run", exact=True).click()
        page.locator(".lm-Menu [data-command='runmenu:run-all']").click()
        expect(page.locator(".jp-OutputArea-output pre", has_text="absent")).to_be_in_viewport(
            timeout=timeout
        )

        text_box = page.locator(".widget-text input")
        text_box.click()
        session = page.context.new_cdp_session(page)
        for stages in ("ㄱ구국", "ㅁ무물"):  # what a Korean input method shows after each key
            for text in stages:
                session.send(
                    "Input.imeSetComposition", {"text": text, "selectionStart": 1, "selectionEnd": 1}
                )
                expect(page.locator(".widget-html")).to_contain_text(text)
            session.send("Input.insertText", {"text": stages[-1]})
        expect(page.locator(".widget-html")).to_contain_text("궁물")
        expect(text_box).to_have_value("국물")
