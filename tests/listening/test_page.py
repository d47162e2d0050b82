"""The listening page in real browsers."""

import json
import os
import random
import re
import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
import soundfile
from browsers import BROWSERS, launch_browser
from playwright.sync_api import expect

from saltlib.cli import main
from saltlib.listening.build import build_test
from saltlib.listening.ratings import read_ratings
from saltlib.listening.responses import AnswerKey

pytestmark = pytest.mark.slow
# Clips really play, only faster.
FAST_PLAYBACK_SCRIPT = (
    "addEventListener('play', (event) => { event.target.playbackRate = window.rate ?? 16; }, true)"
)
SEEDED_SHUFFLE_SCRIPT = (
    "let seed = SEED; Math.random = () => (seed = (seed * 48271) % 2147483647) / 2147483647"
)
READ_SCREEN_SCRIPT = """({
  item: trial.hidden ? null : player.getAttribute("src").match(/(\\w+)\\.wav/)[1],
  choice: document.querySelector("#choices :checked")?.value,
  isLocked: choices.disabled,
  buttons: [...document.querySelectorAll("button:enabled")].filter((b) => b.offsetParent).map((b) => b.id),
})"""


@pytest.fixture(scope="module", params=BROWSERS)
def browser(request):
    with launch_browser(request.param) as browser:
        yield browser


@pytest.fixture(scope="module")
def page_url(listening_test):
    class QuietHandler(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            pass

    handler = partial(QuietHandler, directory=listening_test.page)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


@pytest.fixture
def open_page(browser):
    errors = []

    def create_page(url, script="", **device):
        page = browser.new_context(**device).new_page()
        page.on("pageerror", lambda error: errors.append(error))
        page.add_init_script(f"{FAST_PLAYBACK_SCRIPT};{script}")
        page.goto(url)
        return page

    yield create_page
    for context in browser.contexts:
        context.close()
    assert not errors


def infer_answer(path):
    """Return the answer from the audio alone: the Huggins interval, the beep count, or a score by pitch."""
    samples, rate = soundfile.read(path)
    if samples.ndim == 2:
        return int(abs(samples[:, 0] - samples[:, 1]).argmax() // (1.5 * rate)) + 1
    loud = abs(samples[: len(samples) // 240 * 240]).reshape(-1, 240).max(1) > 1e-3
    beeps = int((np.diff(loud.astype(int)) == 1).sum())
    return beeps or (5 if abs(np.fft.rfft(samples, rate)).argmax() < 1000 else 2)


def get_audio_path(page, listening_test):
    return listening_test.page / page.locator("#player").get_attribute("src")


def answer_items(page, listening_test, count, touch=False, choose=infer_answer):
    """Answer the next `count` items, by touch or with the keyboard alone. Returns their names."""
    names = []
    for _ in range(count):
        clip = get_audio_path(page, listening_test)
        if page.locator("#count").inner_text().startswith("1 /"):
            page.tap("#play") if touch else page.keyboard.press("r")
        page.wait_for_function("!document.querySelector('#choices').disabled", timeout=10_000)
        if touch:
            page.tap(f"#choices label:has([value='{choose(clip)}'])")
            page.tap("#next")
        else:
            page.keyboard.press(str(choose(clip)))
            page.keyboard.press("Enter")
        names.append(clip.stem)
    return names


def download_response(page, directory):
    if page.context.browser.browser_type.name == "firefox":  # its driver saves no downloads
        page.evaluate(
            "() => { HTMLAnchorElement.prototype.click = function () { window.downloadLink = this; }; }"
        )
        page.keyboard.press("Enter")
        path = directory / page.evaluate("downloadLink.download")
        path.write_text(page.evaluate("fetch(downloadLink.href).then((file) => file.text())"))
        return path
    with page.expect_download() as download:
        page.keyboard.press("Enter")
    path = directory / download.value.suggested_filename
    download.value.save_as(path)
    return path


def test_page_responses_reach_the_mos_report(open_page, listening_test, page_url, tmp_path, capsys):
    desktop = open_page((listening_test.page / "index.html").as_uri(), locale="en-GB")
    desktop.keyboard.press("Enter")
    answer_items(desktop, listening_test, 6 + 2)
    desktop_order = answer_items(desktop, listening_test, 4)
    pending_path = get_audio_path(desktop, listening_test)
    desktop.reload()
    assert (get_audio_path(desktop, listening_test), desktop.locator("#count").inner_text()) == (
        pending_path,
        "5 / 9",
    )
    desktop.keyboard.press("Space")
    desktop_order += answer_items(desktop, listening_test, 5)
    first = download_response(desktop, tmp_path)
    shutil.copy(first, tmp_path / "sent again.csv")

    phone = open_page(
        page_url, locale="ko-KR", viewport={"width": 320, "height": 640}, is_mobile=True, has_touch=True
    )
    touch = phone.context.browser.browser_type.name == "chromium"  # Firefox's driver cannot
    phone.get_by_role("button", name="시작", exact=True).click()
    answer_items(phone, listening_test, 6 + 2, touch=touch)
    assert phone.evaluate("document.documentElement.scrollWidth") <= 320
    phone_order = answer_items(phone, listening_test, 9, touch=touch, choose=lambda clip: 3)
    inattentive_listener = download_response(phone, tmp_path).stem.removeprefix("ratings-")
    assert sorted(desktop_order) == sorted(phone_order) and desktop_order != phone_order

    assert main(["mos", str(tmp_path), "--key", str(listening_test.key)]) == 0
    report = json.loads(capsys.readouterr().out)
    assert report["mos"] == {"salt-n": 5, "<script>자소": 2} and report["intervals"]["salt-n"]["ratings"] == 3
    assert (
        list(report["screened"]) == [inattentive_listener]
        and "attention" in report["screened"][inattentive_listener]
    )
    assert f"sent again.csv is a copy of {first.name}, and is counted once" in report["notes"]

    desktop.on("dialog", lambda dialog: dialog.accept())
    desktop.click("#restart")
    expect(desktop.locator("#welcome")).to_be_visible()
    assert first.stem.removeprefix("ratings-") not in desktop.evaluate("JSON.stringify(localStorage)")


def test_page_requires_full_playback_before_rating(open_page, listening_test):
    page = open_page((listening_test.page / "index.html").as_uri(), "window.rate = 1")
    page.click("#start")
    for key in ("1", "Enter", "1"):  # Enter starts the clip
        page.keyboard.press(key)
    page.wait_for_function("player.currentTime > 0")
    page.evaluate("player.currentTime = player.duration - 0.05")
    page.wait_for_function("player.ended")
    expect(page.locator("#status")).to_have_text("You can answer once you have heard it all.")
    expect(page.locator("#choices input").first).to_be_disabled()
    expect(page.locator("#next")).to_be_disabled()
    page.click("#language")
    expect(page.locator("#heading")).to_have_text("헤드폰 확인")
    assert page.evaluate("Object.keys(MESSAGES.ko)") == page.evaluate("Object.keys(MESSAGES.en)")


def test_page_handles_failed_checks_and_audio_errors(open_page, listening_test, page_url):
    page = open_page(page_url, "Storage.prototype.setItem = () => { throw new Error('full'); }")
    expect(page.locator("#storage-error")).to_be_visible()
    for can_continue, can_retry in [(False, True), (True, True), (True, False)]:
        page.keyboard.press("Enter")
        answer_items(page, listening_test, 6, choose=lambda clip: 1)
        expect(page.locator("#failed")).to_be_visible()
        assert (
            page.locator("#continue-anyway").is_visible() == can_continue
            and page.locator("#retry").is_visible() == can_retry
        )
    page.click("#continue-anyway")
    answer_items(page, listening_test, 2, choose=lambda clip: 5)
    expect(page.locator("#status")).to_have_text(re.compile("number of beeps"))
    page.route("**/*.wav", lambda route: route.abort())
    page.keyboard.press("2")
    page.keyboard.press("Enter")
    expect(page.locator("#status")).to_have_text(re.compile("did not load"))
    page.unroute("**/*.wav")
    answer_items(page, listening_test, 1)
    expect(page.locator("#count")).to_have_text("2 / 9")
    assert page.evaluate("formatCsv()").endswith(",3\n")


def complete_checks_and_practice(page, listening_test):
    page.click("#start")
    answer_items(page, listening_test, 6 + 2)


def test_page_allows_corrections_and_skipping_unplayable_audio(open_page, audio_sources, tmp_path):
    listening_test = build_test(*audio_sources, tmp_path)
    page = open_page((listening_test.page / "index.html").as_uri())
    complete_checks_and_practice(page, listening_test)
    order = page.evaluate("state.queue")
    key = AnswerKey.read(listening_test.key)
    missing, short = [name for name in order[2:-1] if name in key.clips][:2]
    (listening_test.page / f"audio/{missing}.wav").unlink()
    os.truncate(listening_test.page / f"audio/{short}.wav", 30_000)

    answer_items(page, listening_test, 1, choose=lambda clip: infer_answer(clip) % 5 + 1)
    page.click("#back")
    page.keyboard.press(str(infer_answer(get_audio_path(page, listening_test))))
    page.click("#play")
    page.keyboard.press("Enter")
    expect(page.locator("#count")).to_have_text("2 / 9")
    (listening_test.ratings / "so far.csv").write_text(page.evaluate("formatCsv()"))
    for name in order[1:]:
        if name in (missing, short):
            expect(page.locator("#skip-clip")).to_be_visible()
            expect(page.locator("#next")).to_be_disabled()
            page.click("#skip-clip")
        else:
            answer_items(page, listening_test, 1)
    page.click("#ignore-skipped")
    page.click("#back")
    page.click("#next")
    page.click("#ignore-skipped")
    page.click("summary")
    page.click("#copy")
    expect(page.locator("#copy")).to_have_text("Copied")
    (listening_test.ratings / "all.csv").write_text(page.locator("#answers").input_value())

    ratings = read_ratings([listening_test.ratings])
    assert len(ratings.table) == 4 and not ratings.excluded_listeners
    assert list(ratings.table.score) == [5 if system == "salt-n" else 2 for system in ratings.table.system]
    assert "all.csv is more complete than so far.csv" in ratings.notes[0] and missing in ratings.notes[1]


def test_page_allows_skipping_a_stalled_request(open_page, page_url):
    page = open_page(page_url, "const wait = setTimeout; setTimeout = (then, ms) => wait(then, ms / 40)")
    stalled_routes = []
    page.route("**/*.wav", lambda route: stalled_routes.append(route))
    page.click("#start")
    page.click("#play")
    page.click("#skip-clip")
    expect(page.locator("#count")).to_have_text("2 / 6")
    page.unroute_all(behavior="ignoreErrors")
    assert stalled_routes


def test_page_fits_landscape_viewport_and_restarts(open_page, listening_test, page_url, tmp_path):
    page = open_page(page_url, viewport={"width": 740, "height": 320})
    complete_checks_and_practice(page, listening_test)
    answer_items(page, listening_test, 2)
    for control in ("#play", "#choices", "#next"):
        expect(page.locator(control)).to_be_in_viewport(ratio=1)
    page.focus("#download-partial")
    assert len(download_response(page, tmp_path).read_text().splitlines()) == 1 + 6 + 2
    page.on("dialog", lambda dialog: dialog.accept())
    page.click("#restart")
    expect(page.locator("#welcome")).to_be_visible()


def test_page_without_scripts_asks_to_unzip(open_page, listening_test, tmp_path):
    expect(open_page((listening_test.page / "index.html").as_uri()).locator("#script-error")).to_be_hidden()
    shutil.copy(listening_test.page / "index.html", tmp_path)
    expect(
        open_page((tmp_path / "index.html").as_uri()).get_by_text("Unzip the whole folder")
    ).to_be_visible()


def parse_answers(csv_text):
    return {row.split(",")[3]: row.split(",")[4] for row in csv_text.splitlines()[1:]}


def skip_items(page, count):
    for _ in range(count):
        page.click("#skip-clip")


@pytest.mark.parametrize("seed", range(int(os.environ.get("SALT_PAGE_SEEDS", "2"))))
def test_page_saves_the_choices_last_shown_after_any_sequence(
    open_page, listening_test, page_url, tmp_path, seed
):
    rng = random.Random(seed)
    page = open_page(page_url, SEEDED_SHUFFLE_SCRIPT.replace("SEED", str(seed + 1)))
    complete_checks_and_practice(page, listening_test)
    expected = parse_answers(page.evaluate("formatCsv()"))
    weights = {"choose": 5, "next": 4, "back": 3, "resume": 1, "skip": 2, "reload": 2, "download": 2}
    for action in [*rng.choices(list(weights), list(weights.values()), k=60), "reload", "download"]:
        screen = page.evaluate(READ_SCREEN_SCRIPT)
        item = screen["item"]
        if item:
            assert (screen["choice"] or "skipped") == expected.get(item, "skipped")
        if action == "choose" and item:
            if screen["isLocked"]:
                page.click("#play")
            expected[item] = str(rng.randint(1, 5))
            page.check(f"#choices [value='{expected[item]}']")
        elif action == "skip" and item:
            page.evaluate("player.src = 'missing.wav'")
            page.click("#skip-clip")
            expected.setdefault(item, "skipped")
        elif action == "skip" and "retry-skipped" in screen["buttons"]:
            page.click(rng.choice(["#retry-skipped", "#ignore-skipped"]))
        elif action == "reload":
            page.reload()
        elif action == "download":
            page.focus("#download" if "download" in screen["buttons"] else "#download-partial")
            assert parse_answers(download_response(page, tmp_path).read_text()) == expected
        elif action in screen["buttons"]:
            page.click(f"#{action}")


def test_page_saves_a_correction_at_once_and_resumes(open_page, listening_test, page_url):
    page = open_page(page_url)
    complete_checks_and_practice(page, listening_test)
    items = answer_items(page, listening_test, 3, choose=lambda clip: 4)
    page.click("#back")
    page.keyboard.press("1")
    page.click("#back")
    page.reload()
    page.click("#resume")
    expect(page.locator("#count")).to_have_text("4 / 9")
    expect(page.locator("#resume")).to_be_hidden()
    assert [parse_answers(page.evaluate("formatCsv()"))[item] for item in items] == ["4", "4", "1"]


def test_page_offers_skipped_items_again_and_does_not_count_them_as_errors(
    open_page, audio_sources, tmp_path
):
    test = build_test(*audio_sources, tmp_path)
    audio_directory = test.page / "audio"
    page = open_page((test.page / "index.html").as_uri())
    audio_directory.rename(tmp_path / "offline")
    page.click("#start")
    skip_items(page, 6)
    (tmp_path / "offline").rename(audio_directory)
    page.click("#retry-skipped")
    answer_items(page, test, 4)
    for _ in range(2):
        page.evaluate("player.src = 'missing.wav'")
        skip_items(page, 1)
    answer_items(page, test, 2 + 2)
    audio_directory.rename(tmp_path / "offline")
    page.reload()
    skip_items(page, 7)
    expect(page.locator("#done")).to_be_hidden()
    (tmp_path / "offline").rename(audio_directory)
    page.click("#retry-skipped")
    page.click("#play")
    answer_items(page, test, 7)
    expect(page.locator("#done")).to_be_visible()
    download_response(page, test.ratings)
    ratings = read_ratings([test.ratings])
    assert len(ratings.table) == 6 and not ratings.excluded_listeners


def test_page_shows_consent_as_plain_text_with_links(open_page, audio_sources, tmp_path):
    test = build_test(*audio_sources, tmp_path)
    text = '"동의"합니다. <b>`${x}`\\</script>\n\nSee https://example.org/a?b=1, or write to kim@example.org.'
    test.consent.write_text(text, "cp949")
    (test.page / "words.js").write_text('const WORDS = { en: { start: "I agree" } };')
    page = open_page((build_test(*audio_sources, tmp_path).page / "index.html").as_uri(), locale="en-GB")
    assert page.inner_text("#consent") == text and page.inner_text("#start") == "I agree"
    links = [link.get_attribute("href") for link in page.locator("#consent a").all()]
    assert links == ["https://example.org/a?b=1", "mailto:kim@example.org"]


def test_page_fits_a_small_phone_with_skip_apart_from_the_choices(open_page, listening_test, page_url):
    page = open_page(page_url, viewport={"width": 360, "height": 560})
    complete_checks_and_practice(page, listening_test)
    page.evaluate("player.src = 'missing.wav'")
    for _ in ("en", "ko"):
        for control in ("#play", "#choices", "#skip-clip", "#next"):
            expect(page.locator(control)).to_be_in_viewport(ratio=1)
        choices = page.locator("#choices").bounding_box()
        assert page.locator("#skip-clip").bounding_box()["y"] - choices["y"] - choices["height"] >= 10
        page.click("#language")
