"""Launches the installed browsers through Playwright."""

import os
import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import sync_playwright

BROWSERS = {  # name: (environment variable, *executables)
    "Chromium": ("SALT_BROWSER", "chromium", "chromium-browser", "google-chrome"),
    "Firefox": ("SALT_FIREFOX", "firefox-esr", "firefox"),
}
MOCK_AUDIO_PREFERENCES = {"media.cubeb.force_mock_context": True}
OFFLINE_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
]


@contextmanager
def launch_browser(name):
    variable, *executables = BROWSERS[name]
    path = os.environ.get(variable) or next(filter(None, map(shutil.which, executables)), None)
    if not path:
        pytest.skip(f"install {name}, or set {variable} to its path")
    with sync_playwright() as playwright:
        if name == "Firefox":  # this channel drives an unpatched Firefox
            yield playwright.firefox.launch(
                executable_path=path, channel="moz-firefox", firefox_user_prefs=MOCK_AUDIO_PREFERENCES
            )
        else:
            yield playwright.chromium.launch(executable_path=path, args=OFFLINE_FLAGS)
