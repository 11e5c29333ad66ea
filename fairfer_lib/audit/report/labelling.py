"""A round of labelling as a sheet, as an offline page that shows one face at a time, and in words."""

import json
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

import jinja2
import pandas as pd
from PIL import Image

from fairfer_lib._utils.errors import InputError
from fairfer_lib._utils.files import fingerprint, writing
from fairfer_lib._utils.wording import counted, listed, sentence
from fairfer_lib.audit.measures.rounds import Round
from fairfer_lib.audit.report.markup import WEB, thumbnail
from fairfer_lib.core.images import check_images
from fairfer_lib.core.pictures import pictures_in
from fairfer_lib.data.answers import blank_sheet
from fairfer_lib.data.labels import CANNOT_TELL
from fairfer_lib.data.tables import text_cell

LONGEST_SIDE = 320


def write_round(chosen: Round, out: Path, number: int) -> tuple[Path | None, Path, Path]:
    """The page, if the faces' images are here; the sheet; and where the page's download belongs."""
    page, sheet, download = (
        out / name for name in (f"label-{number}.html", f"sheet-{number}.csv", f"answers-{number}.csv")
    )
    cells = blank_sheet(chosen.test, chosen.rows, chosen.questions, number, chosen.chosen_for)
    faces = chosen.test.table.iloc[chosen.rows]
    paths = faces.get("path", pd.Series([None]))
    # Excel takes a file for UTF-8 only if it starts with the byte-order mark.
    contents = {sheet: cells.to_csv(index=False).encode("utf-8-sig")}
    if paths.notna().all() and any(Path(path).is_file() for path in paths):
        check_images(paths)
        pictures = (each.load() for each in pictures_in(faces))
        contents[page] = labelling_page(cells, pictures, chosen.questions, download.name).encode()
    out.mkdir(parents=True, exist_ok=True)
    try:
        _create(contents)
    except FileExistsError:
        raise InputError(
            f"Another run has written round {number} to {out} meanwhile. Label its faces first."
        ) from None
    return page if page in contents else None, sheet, download


def _create(contents: Mapping[Path, bytes]) -> None:
    """All of these files or none, and none in another's place: someone may have begun to label that."""
    with ExitStack() as undo:
        for path, content in contents.items():
            with writing(path), path.open("xb") as stream:
                undo.callback(path.unlink)
                stream.write(content)
        undo.pop_all()


def labelling_page(
    sheet: pd.DataFrame, pictures: Iterable[Image.Image], questions: Mapping[str, Sequence[str]], name: str
) -> str:
    """One HTML file that fills in a blank ``sheet``, and saves it as ``name``.

    It shows each row's picture and never its file's name, which often gives away a label.
    """
    content = {
        "header": list(sheet),
        "rows": sheet.astype(str).to_numpy().tolist(),
        "pictures": [thumbnail(each, LONGEST_SIDE) for each in pictures],
        "questions": [
            {
                "attribute": attribute,
                "column": list(sheet).index(text_cell(attribute)),
                "choices": [{"label": label, "cell": text_cell(label)} for label in [*groups, CANNOT_TELL]],
            }
            for attribute, groups in questions.items()
        ],
    }
    data = json.dumps(content | {"key": fingerprint(content), "name": name}).replace("<", "\\u003c")
    environment = jinja2.Environment(loader=jinja2.FileSystemLoader(WEB), autoescape=True)
    return environment.get_template("labelling.html.jinja").render(data=data, name=name)


def describe(chosen: Round) -> str:
    earlier = f", on top of {chosen.earlier:,} with labels" if chosen.earlier else ""
    lines = [
        f"Chose {counted(len(chosen.rows), 'face')} to label for {listed(chosen.questions)}{earlier}.",
        "The audit would then find a group's shortfall in recall four times in five, if it is at least",
        "this many points. A dash means that no gap would be found so surely.",
    ]
    for name, rows in chosen.detectable.items():
        table = rows.pivot(index="group", columns="expression", values="gap") * 100
        table = table.loc[rows["group"].unique(), rows["expression"].unique()].rename_axis(
            index=None, columns=None
        )
        text = table.map(lambda gap: "-" if pd.isna(gap) else f"{gap:.0f}").to_string()
        sizes = (
            "if the guessed groups are as good as they are confident"
            if name in chosen.guessed
            else "if the groups are of one size"
        )
        lines.append(f"\n{sentence(name)}, against {rows['reference'].iloc[0]}, {sizes}:\n{text}")
    return "\n".join(lines)
