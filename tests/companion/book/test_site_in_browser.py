"""The site that "make book" built, in headless Chromium and Firefox."""

import re
import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

import pytest
from bs4 import BeautifulSoup

from fairfer_lib.companion import SOURCES
from fairfer_lib.companion.book.chapters import contents
from tests.companion.book import geometry
from tests.companion.book.firefox import opened

pytestmark = pytest.mark.slow

SITE = SOURCES / "_build" / "html"
PAGES = [contents()["root"], *(entry["file"] for part in contents()["parts"] for entry in part["chapters"])]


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
    """Open a page and wait for its charts; afterwards, fail on any fault that was seen."""
    page, faults = browser.new_page(), []
    page.on("pageerror", lambda error: faults.append(str(error)))
    page.on("console", lambda message: message.type == "error" and faults.append(message.text))

    def open_page(root, name, width=390, query=""):
        page.set_viewport_size({"width": width, "height": 800})

        def only_the_site(route):
            if route.request.url.startswith(root):
                return route.continue_()
            faults.append(f"outside request: {route.request.url}")
            return route.abort()

        page.route("**/*", only_the_site)
        page.goto(f"{root}/{name}.html{query}")
        page.wait_for_selector(".bd-article-container")
        geometry.settle(page)
        return page

    yield open_page
    page.close()
    assert faults == []


@pytest.mark.parametrize("width", geometry.WIDTHS)
@pytest.mark.parametrize("name", PAGES)
def test_everything_on_a_page_lies_within_its_box(visit, served, name, width):
    """A phone reads the hosted site, and a desk the folder."""
    page = visit(served if width < 600 else SITE.as_uri(), name, width)
    assert geometry.faults_in_use(page) == []
    assert all(len(chart.get_attribute("aria-label")) > 10 for chart in page.locator(".fairfer-chart").all())
    assert page.locator(".bd-article img:not([alt])").count() == 0
    assert not re.search(r"\{(term|cite\S*)\}`", page.locator(".bd-article").inner_text())


@pytest.fixture(scope="module")
def firefox(tmp_path_factory):
    if not (program := shutil.which("firefox-esr") or shutil.which("firefox")):
        pytest.skip("firefox is not on PATH")
    with opened(program, tmp_path_factory.mktemp("firefox")) as page:
        yield page


@pytest.mark.parametrize("name", [name for name in PAGES if name.startswith("notebooks/")])
def test_firefox_fits_each_chapter_from_a_folder(firefox, name):
    firefox.goto(f"{SITE.as_uri()}/{name}.html")
    for width in geometry.WIDTHS:
        firefox.set_viewport_size({"width": width, "height": 800})
        geometry.unfold(firefox)
        assert firefox.evaluate("() => innerWidth") == width
        assert geometry.faults(firefox) == []


def test_a_solutions_title_opens_it(visit, served):
    page = visit(served, "notebooks/01_data")
    solution = page.locator(".solution").first
    closed = solution.bounding_box()["height"]
    solution.locator(".admonition-title").click(position={"x": 90, "y": 12})
    page.wait_for_timeout(600)
    assert solution.bounding_box()["height"] > 3 * closed and "Correct: 0.2" in solution.inner_text()


def test_a_notebook_downloads_from_disk_with_its_blanks(visit):
    page = visit(SITE.as_uri(), "notebooks/01_data")
    with page.expect_download() as saving:
        page.get_by_text("Download this notebook").click()
    assert (
        saving.value.suggested_filename == "01_data.ipynb" and "gap = ..." in saving.value.path().read_text()
    )


def test_the_six_claims_fit_a_phones_screen(visit, served):
    page = visit(served, "notebooks/18_verdict")
    claims = page.locator(".fairfer-verdicts").first.locator("summary")
    last = claims.last.bounding_box()
    assert claims.count() == 6 and last["y"] + last["height"] <= 800
    assert not page.get_by_text("See the evidence.").first.is_visible()


def test_every_verdicts_link_lands_on_the_words_that_it_quotes(visit, served):
    verdict = BeautifulSoup((SITE / "notebooks" / "18_verdict.html").read_bytes(), "html.parser")
    rows = verdict.select(".fairfer-verdicts details > p:has(a)")
    for row in rows:
        name, _, anchor = row.a["href"].partition(".html")
        page = visit(served, "genindex")  # Another page first, so that each link loads its own afresh.
        target = visit(served, f"notebooks/{name}", query=anchor).locator(anchor)
        page.wait_for_timeout(200)
        assert row.span.text in target.inner_text() and 0 <= target.bounding_box()["y"] < 300
    assert len(rows) == 10


@pytest.mark.parametrize("name", PAGES[4:13])
def test_each_chapter_of_the_paper_and_the_doubts_has_a_recorded_chart_and_its_command(name):
    section = BeautifulSoup((SITE / f"{name}.html").read_bytes(), "html.parser").find(id="on-real-faces")
    assert section.select(".fairfer-chart") and "fairfer record --data" in section.text


def test_a_result_waits_for_the_readers_guess(visit, served):
    page = visit(served, "notebooks/08_composition")
    chart, guess = page.locator(".fairfer-chart:has(.vega-bind)"), page.locator(".fairfer-guess")
    assert not chart.is_visible() and "Other mixes" not in guess.inner_text()
    guess.get_by_role("button", name="No", exact=True).click()
    assert chart.is_visible() and re.search("You chose “No”.*Other mixes", guess.inner_text())
    visit(served, "genindex").go_back()
    assert "You chose “No”" in guess.inner_text()


def test_a_guess_hides_the_rest_of_its_section(visit, served):
    section = visit(served, "notebooks/07_sensitivity").locator("#try-it")
    assert [chart.is_visible() for chart in section.locator(".fairfer-chart").all()] == [False, False]


def test_a_search_quotes_no_code(visit, served):
    page = visit(served, "search", query="?q=alpha")
    page.wait_for_function("document.querySelectorAll('ul.search .context').length >= 12")
    assert not re.search(r"page\.|Show the code|import ", page.locator("ul.search").inner_text())


def test_drawn_faces_keep_their_size_on_a_dark_phone(visit, served):
    page = visit(served, "notebooks/01_data")
    page.evaluate("document.documentElement.dataset.theme = 'dark'")
    inside = "face => face.clientWidth - 2 * parseFloat(getComputedStyle(face).paddingLeft)"
    assert page.locator(".fairfer-faces img").first.evaluate(inside) >= 28


def test_a_search_finds_the_chapter_and_paints_nothing_into_its_charts(visit, served):
    page = visit(served, "search", query="?q=t-SNE")
    assert "04_pilot" in page.locator("ul.search a").first.get_attribute("href")
    page = visit(served, "notebooks/08_composition", query="?highlight=composition")
    geometry.unfold(page)
    page.evaluate("_highlightText(document.body, 'composition', 'highlighted')")
    marks = page.locator(".fairfer-chart rect.highlighted").all()
    assert marks and not any(mark.is_visible() for mark in marks)


def test_the_copy_button_leaves_out_the_prompt(visit, served):
    page = visit(served, "book/manual/commands")
    page.evaluate("document.addEventListener('copy', () => window.copied = document.activeElement.value)")
    page.locator(".highlight:has(.gp) .copybtn").first.click()
    assert page.evaluate("copied").startswith("hf download")


def test_the_front_door_leads_to_the_main_finding(visit, served):
    assert visit(served, "index").locator(".fairfer-chart svg").count() == 1


def explorer(page):
    geometry.unfold(page)
    chart = page.locator(".fairfer-chart:has(.vega-bind)")
    return chart, lambda: chart.locator("svg .mark-text.role-mark text").all_text_contents()


def test_the_test_mix_moves_dia_and_not_deo(visit, served):
    chart, values = explorer(visit(served, "notebooks/08_composition"))
    before = values()
    chart.locator("input[type=range]").fill("0")
    assert values()[1] != before[1] and values()[2] == before[2]


def test_the_probe_mix_reverses_dia(visit, served):
    chart, values = explorer(visit(served, "notebooks/10_probes"))
    first, second = chart.locator("input[type=range]").all()
    assert f"DiA is {values()[0]}." in chart.page.locator(".fairfer-guess").inner_text()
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
        for link in page.select("a[href]:not([href^=http], [href^='data:'])"):
            file, _, anchor = unquote(link["href"]).partition("#")
            target = (path.parent / file).resolve() if file else path
            if not target.is_file() or (anchor and target in pages and not pages[target].find(id=anchor)):
                broken.append(f"{path.name}: {link['href']}")
    assert broken == []
