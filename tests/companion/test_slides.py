import re

import pytest
from bs4 import BeautifulSoup
from nbformat.v4 import new_code_cell, new_notebook, new_output

from fairfer_lib.audit.report.markup import CHART_TYPE, note_html
from fairfer_lib.companion import SOURCES
from fairfer_lib.companion.book.chapters import chapter_names
from fairfer_lib.companion.slides import read_slides, write_slides
from tests.companion.book import geometry

BUILT = SOURCES / "_build" / "html" / "slides.html"
# Whatever of a slide's title, figure or words lies outside the slide or the window, or on its footer.
OUT_OF_PLACE = """section => {
  const footer = section.querySelector("footer").getBoundingClientRect();
  const title = section.querySelector("h2").getBoundingClientRect();
  return [...section.querySelectorAll(".exhibit, .words")].filter((part) => {
    const box = part.getBoundingClientRect();
    return box.top < title.bottom || box.bottom > footer.top || box.left < 0 || box.right > innerWidth;
  }).map((part) => `${section.id} ${part.className}`);
}"""


def test_the_slides_cover_the_plans_minutes_and_chapters():
    plan = (SOURCES / "book" / "instructors.md").read_text(encoding="utf-8")
    rows = re.findall(r"(?m)^\| (\d+-\d+) \|(.*)", plan)
    planned = {(minutes, chapter) for minutes, row in rows for chapter in re.findall(r"(\w+)\.ipynb", row)}
    assert {(slide.minutes, slide.chapter) for slide in read_slides() if slide.chapter} == planned
    assert {chapter for _, chapter in planned} <= set(chapter_names())


@pytest.mark.slow
def test_a_slide_takes_its_chapters_chart_and_sentence_as_text_and_says_what_was_not_run(tmp_path):
    def cell(*outputs):
        return new_code_cell(outputs=[new_output("display_data", data) for data in outputs])

    def finding(text):
        return {"text/html": note_html("finding", text), "text/plain": text}

    description = "Shuffled and observed DiA for </script><b>joy"
    chart = {CHART_TYPE: {"description": description}, "text/plain": description}
    chapter = new_notebook(cells=[cell(finding("Earlier.")), cell(chart, finding("<i>7 of 9"))])
    write_slides({"03_permutation": chapter}, tmp_path)
    page = BeautifulSoup((tmp_path / "slides.html").read_bytes(), "html.parser")
    (figure,) = page.select(".fairfer-chart")
    slide = figure.find_parent("section")
    assert [each.text for each in slide.select(".caption, .computed")] == [description, "<i>7 of 9"]
    assert len(page.select(".absent")) == sum(bool(each.shows or each.says) for each in read_slides()) - 1


@pytest.mark.slow
def test_every_built_slide_is_whole_and_fits_with_no_network(browser, tmp_path):
    (alone := tmp_path / "slides.html").write_bytes(BUILT.read_bytes())
    page, faults = browser.new_page(viewport={"width": 1920, "height": 1080}, offline=True), []
    page.set_default_timeout(120_000)
    page.on("pageerror", lambda error: faults.append(str(error)))
    page.on("requestfailed", lambda request: faults.append(request.url))
    page.goto(alone.as_uri())
    geometry.settle(page)
    sections = page.locator("section")
    for slide, section in zip(read_slides(), sections.all(), strict=True):
        figures = section.locator("[data-drawn=true] svg, .fairfer-faces").count()
        assert (figures, section.locator(".computed").count()) == (bool(slide.shows), bool(slide.says)), slide
        assert abs(section.bounding_box()["y"]) < 1
        page.keyboard.press("ArrowRight")
    for width, height in (1920, 1080), (1024, 768), (390, 800):
        page.set_viewport_size({"width": width, "height": height})
        geometry.settle(page)
        faults += sections.evaluate_all(f"sections => sections.flatMap({OUT_OF_PLACE})")
    page.close()
    assert faults == []
