from io import BytesIO

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from fairfer_lib.audit.report.labelling import labelling_page
from fairfer_lib.data.answers import blank_sheet, open_sheets, read_answers
from fairfer_lib.data.manifest import Manifest
from tests.audit.report.labeller import choices, download, label, open_sheet, pause, shade_shown

pytestmark = pytest.mark.slow

NAMES = ["happy/zoë.png", "=1+1.png", "0012", 'a, "b".png']
SHADES = [0, 80, 160, 240]
QUESTIONS = {"ears": ["round", "</script><b>{{x}}"], "age": ["-teens", "20+"]}
FACES = Manifest(pd.DataFrame({"path": [f"faces/{name}" for name in ["unasked.png", *NAMES]]}))


def write_page(folder, shades=SHADES, questions=QUESTIONS):
    sheet = blank_sheet(FACES, range(1, 5), questions, 1, "m1")
    pictures = [Image.new("L", (48, 48), shade) for shade in shades]
    (folder / "label.html").write_text(labelling_page(sheet, pictures, questions, "round 1.csv"), "utf-8")
    return folder / "label.html"


@pytest.fixture
def page(browser, tmp_path):
    """One question about each of four faces."""
    page = open_sheet(browser, write_page(tmp_path, questions={"ears": ["round", "long"]}), has_touch=True)
    yield page
    page.context.close()


def button(page, name):
    return page.get_by_role("button", name=name)


def labelled(page):
    return int(page.get_by_text("faces labelled").inner_text().split()[0])


def rows_in(path):
    return pd.read_csv(path, dtype=str, keep_default_na=False).iloc[:, :4].to_numpy().tolist()


def test_label_undo_reload_finish_and_download(browser, tmp_path):
    page = open_sheet(browser, write_page(tmp_path), has_touch=True)
    assert choices(page) == [*QUESTIONS["ears"], "cannot tell"]
    words = page.inner_text("main")
    assert "perceived" in words and "Self-report is better" in words and "happy" not in words

    label(page, ["round", "-teens", "round", "20+"])
    assert shade_shown(page) == SHADES[2]
    page.keyboard.press("Backspace")
    pause(page)
    button(page, "Undo").tap()
    pause(page)
    button(page, "cannot tell").tap()
    page.reload()
    assert shade_shown(page) == SHADES[1] and "Face 2: perceived age?" in page.inner_text("main")
    unfinished = download(page, tmp_path)
    assert unfinished.name == "round 1-unfinished-1-of-4.csv" and unfinished.name in page.inner_text("main")
    assert [row[2:] for row in rows_in(unfinished)[1:3]] == [["cannot tell", ""], ["", ""]]

    label(page, ["20+", QUESTIONS["ears"][1], "cannot tell", "round", "20+"])
    page.keyboard.press("1")
    assert page.get_by_text("Every face is labelled").is_visible()
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    finished = download(page, tmp_path)
    assert finished.name == "round 1.csv"
    assert rows_in(finished) == [
        ["1", "happy/zoë.png", "round", "'-teens"],
        ["2", "./=1+1.png", "cannot tell", "20+"],
        ["3", "./0012", QUESTIONS["ears"][1], "cannot tell"],
        ["4", 'a, "b".png', "round", "20+"],
    ]
    answers = read_answers(open_sheets([unfinished, finished]), FACES, QUESTIONS)
    assert answers.labels.fillna("").to_dict("list") == {
        "ears": ["", "round", "cannot tell", QUESTIONS["ears"][1], "round"],
        "age": ["", "-teens", "20+", "cannot tell", "20+"],
    }


def test_another_sheet_at_the_same_address_starts_afresh_and_loses_nothing(browser, tmp_path):
    page = open_sheet(browser, write_page(tmp_path))
    label(page, ["round", "20+"])
    for shades, done in [(SHADES[::-1], 0), (SHADES, 1)]:
        write_page(tmp_path, shades)
        page.reload()
        assert labelled(page) == done


def test_a_held_key_labels_one_face(page):
    for _ in range(3):
        page.keyboard.down("1")
        pause(page)
    assert labelled(page) == 1


@pytest.mark.parametrize(
    "press",
    [
        lambda page, _: page.keyboard.press("1"),
        lambda page, times: page.keyboard.press("12"[times % 2]),
        lambda page, _: button(page, "round").press("Enter"),
        lambda page, _: button(page, "round").click(),
        lambda page, _: button(page, "round").tap(),
    ],
)
def test_a_second_press_labels_no_unseen_face_and_says_so_while_a_quick_one_counts(page, press):
    for times, (wait, done, warned) in enumerate(
        [(0, 1, False), (170, 1, True), (390, 2, False), (390, 3, False)]
    ):
        pause(page, wait)
        press(page, times)
        assert labelled(page) == done and page.get_by_text("not counted").is_visible() == warned


def test_other_keys_may_follow_at_once_for_one_face(browser, tmp_path):
    page = open_sheet(browser, write_page(tmp_path))
    page.keyboard.type("11")
    assert labelled(page) == 0
    page.keyboard.type("21")
    assert "Face 2: perceived ears?" in page.inner_text("main") and "Last answer: 20+" in page.inner_text(
        "main"
    )


@pytest.mark.parametrize("key", ["Enter", "Space"])
def test_the_key_after_undo_does_not_undo_again(page, key):
    label(page, ["round"] * 3)
    button(page, "Undo").click()
    pause(page)
    page.keyboard.press(key)
    assert labelled(page) == 2
    page.keyboard.press("Tab")
    page.keyboard.press(key)
    assert labelled(page) == 3 and "Last answer: round" in page.inner_text("main")


def test_starting_over_asks_first_and_outlasts_a_reload(page):
    label(page, ["round"] * 4)
    asked = []
    for reply, left in ("dismiss", 4), ("accept", 0):
        page.once(
            "dialog", lambda dialog, reply=reply: (asked.append(dialog.message), getattr(dialog, reply)())
        )
        button(page, "Start over").click()
        page.reload()
        assert labelled(page) == left
    assert shade_shown(page) == SHADES[0] and "all 4 of your answers" in asked[0]


@pytest.mark.parametrize("theme", ["light", "dark"])
def test_the_progress_bar_shows_what_is_done_and_what_is_left(page, theme):
    page.emulate_media(color_scheme=theme)
    label(page, ["round"] * 2)
    box = page.get_by_role("progressbar").bounding_box()
    around = box | {"y": box["y"] - 2, "height": box["height"] + 4}
    pixels = np.asarray(Image.open(BytesIO(page.screenshot(clip=around))).convert("RGB")) / 255
    light = pixels**2.2 @ [0.2126, 0.7152, 0.0722] + 0.05
    done, left = light[:, light.shape[1] // 4], light[:, -light.shape[1] // 4]
    middle = len(light) // 2
    # Three to one is the contrast that WCAG asks of a control's parts.
    assert left.max() / left.min() > 3
    assert max(done[middle], left[middle]) / min(done[middle], left[middle]) > 3
