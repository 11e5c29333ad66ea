import warnings

from fairfer_lib import deo
from fairfer_lib.companion import page
from tests.small import SMALL_DRAWN


def test_warnings_about_the_study_reach_the_page_once_and_others_do_not(monkeypatch):
    shown = []
    monkeypatch.setattr(page, "display", lambda bundle, **_: shown.append(bundle.get("text/html")))
    with warnings.catch_warnings(record=True, action="always") as elsewhere:
        page.open_study({"overrides": SMALL_DRAWN})
        shown.clear()
        for _ in range(2):
            deo(["joy", "fear"] * 4, ["joy", "<b>afraid</b>"] * 4, list("aabbaabb"), n_permutations=9)
        warnings.warn("from another library", stacklevel=1)
    (html,) = shown
    assert "never predicted" in html and "&lt;b&gt;afraid" in html
    assert "from another library" in [str(warning.message) for warning in elsewhere]
