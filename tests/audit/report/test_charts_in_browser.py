"""Awkward charts on a standalone page, as the report is."""

import altair as alt
import numpy as np
import pandas as pd
import pytest
from PIL import Image

from fairfer_lib.audit.report import charts, markup
from fairfer_lib.companion import explorers
from tests.companion.book import geometry

pytestmark = pytest.mark.slow

LONG = 'happiness: "Southeast Asian" − Middle Eastern <b>or more</b>'
ODD = {"x": "DiA's unit", "probe": 'skin.tone ["a"]'}


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    rng = np.random.default_rng(0)
    names = [[LONG, "toString", "x" * 60], ["constructor", LONG], ["one", "__proto__", LONG]]
    rows = pd.MultiIndex.from_product(names, names=["row", "probe", "panel"]).to_frame(index=False)
    rows = rows.assign(x=rng.normal(size=len(rows)), y=rng.normal(size=len(rows)), kind=list("abcdefghi") * 2)
    plain = alt.Chart(rows).mark_point().encode(x="x:Q", y="y:Q", color="probe:N")
    tests = rows.assign(estimate=rows["x"].abs(), p_paper=0.01, p_corrected=0.5)
    tests = tests.assign(attribute="ears", expression="joy", reference="a", group="b")
    drawn = {
        "panels": charts.dots(rows, "x", "row", series="probe", panel="panel", title=LONG),
        "grid": charts.heatmap(pd.DataFrame(rng.random((2, 16)), ["a", LONG], list("abcdefghijklmnop"))),
        "side by side": plain | plain,
        "columns": plain.encode(column="panel:N"),
        "map": explorers.embedding_map(rows, ["probe", "kind"]),
        "rule": explorers.significance(tests, 0.05, "corrected"),
        "odd columns": charts.dots(rows.rename(columns=ODD), ODD["x"], "row", series=ODD["probe"]),
        "one point": charts.dots(pd.DataFrame({"row": [LONG], "gap": [0.25]}), "gap", "row", mark_at=0.5),
    }
    body = "".join(markup.chart_html(charts.specification(chart, name)) for name, chart in drawn.items())
    path = tmp_path_factory.mktemp("charts") / "page.html"
    path.write_text(
        '<!doctype html><meta charset="utf-8"><meta name="viewport" content="width=device-width">'
        f'<body style="max-width: 48rem; margin: 1rem">{body}{markup.table_html(tests)}'
        f"<script>{markup.chart_script()}</script>",
        encoding="utf-8",
    )
    return path.as_uri()


@pytest.fixture(scope="module")
def page(browser, address):
    page = browser.new_page(viewport={"width": 390, "height": 720}, has_touch=True, offline=True)
    page.goto(address)
    geometry.settle(page)
    return page


def chart(page, name):
    figure = page.get_by_role("group", name=name, exact=True)
    figure.scroll_into_view_if_needed()
    geometry.settle(page)
    return figure


@pytest.mark.parametrize("width", geometry.WIDTHS[::-1])
def test_everything_fits_after_each_control_and_after_back(page, width):
    page.set_viewport_size({"width": width, "height": 720})
    assert geometry.faults_in_use(page) == []


def test_the_measure_sees_a_chart_that_is_cut_and_a_table_that_hides_its_keys(page):
    style = page.add_style_tag(
        content="svg { min-width: 600px } .fairfer-key { position: static !important }"
    )
    found = " ".join(geometry.faults(page))
    style.evaluate("style => style.remove()")
    assert "wider than its box" in found and "scrolls away" in found


def test_turning_the_phone_keeps_a_choice(page):
    chart(page, "rule").locator("input[value=paper]").check()
    for width in (720, 390):
        page.set_viewport_size({"width": width, "height": 720})
        figure = chart(page, "rule")
        assert figure.locator("input[value=paper]").is_checked() and "18 of 18" in figure.text_content()


def test_a_tap_near_a_point_shows_its_values(page):
    point = chart(page, "one point").locator(".mark-symbol.role-mark path").bounding_box()
    page.touchscreen.tap(point["x"] - 10, point["y"])
    tooltip = page.locator(".fairfer-tooltip:visible")
    assert tooltip.inner_text() == f"row: {LONG}\ngap: 0.25"
    box = tooltip.bounding_box()
    assert box["x"] >= 0 and box["x"] + box["width"] <= 390


def test_the_wheel_scrolls_the_page_over_a_map_and_zooms_only_with_ctrl(page):
    figure = chart(page, "map")
    point = figure.locator(".mark-symbol.role-mark path").first
    figure.locator("svg").hover()
    place, top = point.get_attribute("transform"), page.evaluate("scrollY")
    page.mouse.wheel(0, 40)
    page.wait_for_function(f"scrollY > {top}")
    assert point.get_attribute("transform") == place
    page.keyboard.down("Control")
    page.mouse.wheel(0, 40)
    page.keyboard.up("Control")
    geometry.settle(page)
    assert point.get_attribute("transform") != place


def test_a_chart_is_saved_as_it_is_set_in_black_on_white(page, tmp_path):
    figure = chart(page, "rule")
    figure.locator("input[value=paper]").check()
    for kind in ("SVG", "PNG"):
        with page.expect_download() as saving:
            figure.get_by_role("button", name=f"Save {kind}").click()
        saving.value.save_as(tmp_path / saving.value.suggested_filename)
    svg = (tmp_path / "rule.svg").read_text(encoding="utf-8")
    assert "18 of 18 significant" in svg and "currentColor" not in svg
    with Image.open(tmp_path / "rule.png") as picture:
        assert picture.width > 1500 and picture.convert("L").getextrema() == (0, 255)
