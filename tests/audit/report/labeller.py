"""Use a labelling page as a person would."""

import base64
from io import BytesIO

from PIL import Image


def open_sheet(browser, path, **options):
    """The page in a browser profile of its own, with no network, and a clock that only ``pause`` moves."""
    context = browser.new_context(offline=True, **{"viewport": {"width": 390, "height": 720}} | options)
    page = context.new_page()
    page.clock.install(time=0)
    page.clock.pause_at(60)
    page.goto(path.as_uri())
    return page


def choices(page):
    return page.locator("#choices button").evaluate_all("buttons => buttons.map(button => button.value)")


def shade_shown(page):
    picture = base64.b64decode(page.get_attribute("#face", "src").partition(",")[2])
    return Image.open(BytesIO(picture)).getpixel((0, 0))[0]


def label(page, answers):
    """Give these answers by keyboard: face by face, and within a face question by question."""
    for answer in answers:
        keys = page.evaluate(
            "Object.fromEntries([...document.querySelectorAll('#choices button')]"
            ".map(button => [button.value, button.dataset.key]))"
        )
        pause(page)
        page.keyboard.press(keys[answer])
    pause(page)


def pause(page, milliseconds=390):
    """By default, for as long as a quick labeller takes over a face."""
    page.clock.run_for(milliseconds)


def download(page, folder):
    with page.expect_download() as saving:
        page.get_by_role("button", name="Download answers").click()
    saving.value.save_as(path := folder / saving.value.suggested_filename)
    return path
