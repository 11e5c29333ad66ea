import pytest

AWKWARD = {"female": "<b>x</b>", "male": "=1+1", "happiness": "{{x}}", "neutral": "</script><b>y"}


@pytest.fixture
def awkward(audit, faces):
    test, probe = faces(), faces(lean=1)
    return audit(*((images, dict(images.table.replace(AWKWARD).items())) for images in (test, probe)))


def test_labels_stay_text(awkward):
    assert "“{{x}}” nearer to “<b>x</b>” faces than to “=1+1” faces" in awkward.text
    assert not {"x", "y"} & {bold.text for bold in awkward.page.select("b")}
    assert {*awkward.results["reference"], *awkward.results["group"]} == {"<b>x</b>", "'=1+1"}


@pytest.mark.slow
def test_charts_draw_on_a_phone_with_no_outside_request(awkward, browser):
    address, requests, errors = (awkward.out / "report.html").as_uri(), [], []
    page = browser.new_page(viewport={"width": 375, "height": 700}, offline=True)
    page.on("request", lambda request: requests.append(request.url))
    page.on("pageerror", lambda error: errors.append(error))
    page.goto(address)
    page.wait_for_function("!document.querySelector('.fairfer-chart:not([data-drawn])')")
    drawn = page.locator(".fairfer-chart[aria-label] svg.marks").all_text_contents()
    assert page.evaluate("document.documentElement.scrollWidth") == 375
    assert len(drawn) == 4
    assert "{{x}}: <b>x</b> − =1+1" in drawn[0]
    assert (requests, errors) == ([address], [])
