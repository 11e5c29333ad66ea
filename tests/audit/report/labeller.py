"""Use a labelling page as a person would."""

import base64
from io import BytesIO

from PIL import Image


def open_sheet(browser, path, **options):
    """The page in a browser profile of its own, with no network."""
    context = browser.new_context(offline=True, **{"viewport": {"width": 390, "height": 720}} | options)
    page = context.new_page()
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
        page.keyboard.press(keys[answer])


def pause(page):
    """For longer than the two halves of a double tap can be apart."""
    page.wait_for_timeout(550)


def download(page, folder):
    with page.expect_download() as saving:
        page.get_by_role("button", name="Download answers").click()
    saving.value.save_as(path := folder / saving.value.suggested_filename)
    return path
