"""Reads a report as a browser shows it."""

import html
import json
import os
import re
import shutil
import subprocess

import pytest

#: Names that must stay text.
NAMES = ['</script><img src=x onerror="console.error(1)"><b>bold</b>', "=1+1 %{x} {{ 7*7 }} \x1b[2J"]


def figures_of(page):
    return json.loads(re.search(r"const figures = (.*);", page.read_text("utf-8"))[1])


def shown_in_chromium(page, anchor=""):
    """The document once its scripts have run, which must leave nothing on the console."""
    if not (browser := shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")):
        pytest.skip("Chromium is not installed")
    # A message of our own shows that the console is being heard.
    page.write_text(page.read_text("utf-8").replace("</body>", "<script>console.error('heard')</script>"), "utf-8")
    quiet = ["gpu", "quic", "background-networking", "component-update", "sync", "dev-shm-usage"]
    flags = ["--headless", "--no-first-run", "--enable-logging=stderr", *(f"--disable-{one}" for one in quiet)]
    flags += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    arguments = [browser, *flags, f"--user-data-dir={page.parent / 'profile'}", "--dump-dom", page.as_uri() + anchor]
    done = subprocess.run(arguments, capture_output=True, encoding="utf-8", timeout=120, check=True)
    assert re.findall(r':CONSOLE.*?\] "(.*)",', done.stderr) == ["heard"]
    return re.sub(r"<script>.*?</script>", "", done.stdout, flags=re.DOTALL)


def charts_in(shown):
    """The text of each chart that has marks."""
    return {
        name: html.unescape(" ".join(re.findall(r">([^<>]+)</(?:text|tspan)>", svg)))
        for name, svg in re.findall(r'<div class="chart js-plotly-plot" id="(\w+)"(.*?)</figure>', shown, re.DOTALL)
        if re.search(r'class="(point|js-line)"', svg)
    }


def has_markup_of_names(shown):
    return re.search("<(img|i|a)[ >]|<b>bold", re.sub(r'data-unformatted="[^"]*"', "", shown))
