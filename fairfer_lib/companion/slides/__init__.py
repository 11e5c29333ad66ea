"""The class's slides: ``book/slides.yml``, filled from the executed chapters, as one file."""

from pathlib import Path
from typing import Any, Literal

import yaml
from bs4 import BeautifulSoup
from jinja2 import Environment, FileSystemLoader, StrictUndefined
from nbformat import NotebookNode
from pydantic import Field

from fairfer_lib._utils.settings import Settings
from fairfer_lib.audit.report.markup import CHART_TYPE, chart_html, chart_script
from fairfer_lib.companion import SOURCES

FILE = "slides.html"


class Slide(Settings):
    title: str
    minutes: str = ""
    chapter: str = ""
    shows: str = ""
    says: Literal["finding", "answer", "recorded"] | None = None
    points: list[str] = Field(default_factory=list)
    table: list[list[str]] = Field(default_factory=list)


def read_slides() -> list[Slide]:
    path = SOURCES / "book" / "slides.yml"
    return [Slide.check(values, path) for values in yaml.safe_load(path.read_bytes())]


def write_slides(executed: dict[str, NotebookNode], site: Path) -> None:
    """A slide says so if its chapter was not run, or made no such chart for this study."""
    slides = [(slide, _taken(slide, executed.get(slide.chapter))) for slide in read_slides()]
    templates = Environment(
        loader=FileSystemLoader(Path(__file__).parent), autoescape=True, undefined=StrictUndefined
    )
    script = chart_script().replace("</script", "<\\/script")
    page = templates.get_template(f"{FILE}.jinja").render(slides=slides, chart_script=script)
    (site / FILE).write_text(page, encoding="utf-8")


def _taken(slide: Slide, chapter: NotebookNode | None) -> dict[str, str]:
    """A slide's figure and sentence, and the heading under which the chapter showed them."""
    taken = dict.fromkeys(("figure", "caption", "sentence", "source"), "")
    cells = chapter.cells if chapter else []
    source = ""
    for cell in cells:
        if slide.says == "recorded" and "finding" in cell.metadata.get("tags", ()):
            taken |= {"sentence": cell.source.replace("*", ""), "source": source}
        outputs = [output.data for output in cell.get("outputs", ()) if "data" in output]
        for output in outputs:
            source = _source(output) or source
            if slide.shows and slide.shows in output.get("text/plain", "") and not taken["figure"]:
                taken |= {"figure": _figure(output), "caption": output["text/plain"], "source": source}
            if (
                slide.says == "finding"
                and taken["figure"]
                and not taken["sentence"]
                and _lead(output, "finding")
            ):
                taken["sentence"] = output["text/plain"]
            if slide.says == "answer" and _lead(output, "answer") and not taken["sentence"]:
                # Beside a figure there is room only for the answer's first sentence.
                taken["sentence"] = output["text/plain"].split(". ")[1] + "."
                taken["source"] = taken["source"] or source
    return taken


def _source(output: dict[str, Any]) -> str:
    """What a page's box says its results are of, and whether they are recorded."""
    title = _lead(output, "study").rstrip(".,")
    recorded = title and "Recorded" in output["text/html"] and "Recorded" not in title
    return f"{title}, recorded" if recorded else title


def _figure(output: dict[str, Any]) -> str:
    return chart_html(output[CHART_TYPE]) if CHART_TYPE in output else output["text/html"]


def _lead(output: dict[str, Any], kind: str) -> str:
    """The bold opening of one of the page's notes, or nothing if this output is not of that kind."""
    html = output.get("text/html", "")
    lead = f"fairfer-{kind} " in html and BeautifulSoup(html, "html.parser").strong
    return lead.text if lead else ""
