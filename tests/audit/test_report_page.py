import re
import shutil
import subprocess
from collections import Counter

import pytest

from tests.companion.book import geometry

AWKWARD = {"female": "<b>x</b>", "male": "=1+1", "happiness": "{{x}}", "neutral": "</script><b>y"}


@pytest.fixture
def awkward(audit, faces):
    test, probe = faces(), faces(lean=1)
    test.table.loc[60:90, "prediction"] = "neutral"
    sets = ((images, dict(images.table.replace(AWKWARD).items())) for images in (test, probe))
    return audit(*sets, controls=True)


def test_labels_stay_text(awkward):
    assert "“{{x}}” nearer to faces labelled “<b>x</b>” than to faces labelled “=1+1”" in awkward.text
    assert "“{{x}}” as “</script><b>y”. That happens to 51.7% of faces labelled “=1+1”" in awkward.text
    assert not {"x", "y"} & {bold.text for bold in awkward.page.select("b")}
    assert {*awkward.results["reference"], *awkward.results["group"]} == {"<b>x</b>", "'=1+1"}


@pytest.mark.slow
@pytest.mark.parametrize("width", geometry.WIDTHS)
def test_charts_fit_with_no_outside_request(awkward, browser, width):
    address, requests, errors = (awkward.out / "report.html").as_uri(), [], []
    page = browser.new_page(viewport={"width": width, "height": 700}, offline=True)
    page.on("request", lambda request: requests.append(request.url))
    page.on("pageerror", lambda error: errors.append(error))
    page.goto(address)
    assert geometry.faults_in_use(page) == []
    drawn = page.locator(".fairfer-chart[aria-label] svg.marks").all_text_contents()
    assert len(drawn) == 4 and "{{x}}:" in drawn[1] and "<b>x</b>" in drawn[1]
    for status in page.locator(".status").all():
        assert (box := status.bounding_box())["x"] + box["width"] <= width
    with page.expect_download() as saved:
        page.get_by_text("Save SVG").first.click()
    assert "Gaps between groups" in saved.value.path().read_text("utf-8")
    assert ([each for each in requests if not each.startswith("blob:")], errors) == ([address], [])
    if width < 400:
        row = page.locator("tr", has_text="=1+1 against").first
        row.evaluate("row => row.closest('.fairfer-table').scrollLeft = 1000")
        assert (
            "against" in row.locator("td").first.inner_text()
            and row.locator("td").first.bounding_box()["x"] > 0
        )


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("pdftotext"), reason="pdftotext is not on PATH")
def test_paper_has_every_cell_of_every_table_whole(awkward, browser, tmp_path):
    page = browser.new_page(offline=True)
    page.goto((awkward.out / "report.html").as_uri())
    geometry.settle(page)
    folded = page.locator("details:not([open])").count()
    page.pdf(path=tmp_path / "report.pdf", format="A4")
    printed = subprocess.check_output(["pdftotext", "-raw", tmp_path / "report.pdf", "-"], text=True)
    number = re.compile(r"\d+\.\d+")
    in_tables = Counter(number.findall(" ".join(cell.get_text(" ") for cell in awkward.page("td"))))
    assert in_tables.total() > 50 and not in_tables - Counter(number.findall(printed))
    assert page.locator("details:not([open])").count() == folded > 5
