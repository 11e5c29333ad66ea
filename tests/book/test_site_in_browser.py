"""The site that "make book" built, in headless Chromium."""

import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

import pytest
from bs4 import BeautifulSoup

from fairfer_lib._utils.resources import SOURCES
from fairfer_lib.book.chapters import contents

pytestmark = pytest.mark.slow

SITE = SOURCES / "_build" / "html"
PAGES = [contents()["root"], *(entry["file"] for part in contents()["parts"] for entry in part["chapters"])]
# Jupyter Book declares this constant twice on every page, to no effect.
HARMLESS = "THEBE_JS_URL"


@pytest.fixture(scope="module")
def served():
    """The site's address under a sub-path, as on GitHub Pages."""

    class Quiet(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Quiet, directory=SOURCES)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/_build/html"
        server.shutdown()


@pytest.fixture
def visit(browser):
    """Open a page at phone width and wait for its charts; afterwards, fail on any fault that was seen."""
    page, faults = browser.new_page(viewport={"width": 375, "height": 720}), []
    page.on("pageerror", lambda error: faults.append(str(error)))
    page.on("console", lambda message: message.type == "error" and faults.append(message.text))

    def open_page(root, name):
        def only_the_site(route):
            if route.request.url.startswith(root):
                return route.continue_()
            faults.append(f"outside request: {route.request.url}")
            return route.abort()

        page.route("**/*", only_the_site)
        page.goto(f"{root}/{name}.html")
        page.wait_for_selector(".bd-article")
        page.wait_for_function("!document.querySelector('.fairfer-chart:not([data-drawn])')")
        page.wait_for_function(
            "[...document.querySelectorAll('.math')].every(m => m.querySelector('mjx-container'))"
        )
        return page

    yield open_page
    page.close()
    assert [fault for fault in faults if HARMLESS not in fault] == []


@pytest.mark.parametrize("name", PAGES)
def test_a_page_draws_everything_and_fits_a_phone(visit, served, name):
    page = visit(served, name)
    for chart in page.locator(".fairfer-chart").all():
        assert len(chart.get_attribute("aria-label")) > 10
        assert chart.locator("svg .role-mark > *").count() > 1
    assert page.locator("mjx-merror").count() == 0
    assert page.locator(".bd-article img:not([alt])").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") <= 375


def test_the_site_works_from_a_folder(visit):
    assert visit(SITE.as_uri(), "notebooks/02_dia").locator(".fairfer-chart svg").count() == 2


def test_the_front_door_leads_to_the_main_finding(visit, served):
    assert visit(served, "index").locator(".fairfer-chart svg").count() == 1


def explorer(page):
    chart = page.locator(".fairfer-chart:has(.vega-bind)")
    return chart, lambda: chart.locator("svg .mark-text.role-mark text").all_text_contents()


def test_the_test_mix_moves_dia_and_not_deo(visit, served):
    chart, values = explorer(visit(served, "notebooks/08_composition"))
    before = values()
    chart.locator("input[type=range]").fill("0")
    assert values()[0] != before[0] and values()[1] == before[1]


def test_the_probe_mix_reverses_dia(visit, served):
    chart, values = explorer(visit(served, "notebooks/10_probes"))
    first, second = chart.locator("input[type=range]").all()
    assert values()[0].startswith("+")
    first.fill("0")
    second.fill("1")
    assert values()[0].startswith("−")


def test_alpha_and_the_rule_change_the_count(visit, served):
    chart, values = explorer(visit(served, "notebooks/07_sensitivity"))
    counts = [values()]
    chart.locator("input[value=paper]").check()
    counts.append(values())
    chart.locator("input[type=range]").fill("0.2")
    corrected, paper, lenient = (int(text[0].split()[0]) for text in [*counts, values()])
    assert corrected < paper < lenient


def test_the_map_can_be_recoloured(visit, served):
    chart, _ = explorer(visit(served, "notebooks/04_pilot"))
    chart.locator("select").select_option(label="coat")
    assert "mint" in chart.locator(".role-legend-label text").all_text_contents()


def test_internal_links_resolve():
    pages = {
        path: BeautifulSoup(path.read_bytes(), "html.parser")
        for path in (SITE / f"{name}.html" for name in PAGES)
    }
    broken = []
    for path, page in pages.items():
        for link in page.select("a[href]:not([href^=http])"):
            file, _, anchor = unquote(link["href"]).partition("#")
            target = (path.parent / file).resolve() if file else path
            if not target.is_file() or (anchor and target in pages and not pages[target].find(id=anchor)):
                broken.append(f"{path.name}: {link['href']}")
    assert broken == []
