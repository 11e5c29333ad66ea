"""A workbook in which the instructor marks the whole rubric, with the diagnosis already filled in."""

from pathlib import Path
from typing import Any

import pandas as pd
from openpyxl import Workbook
from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE
from openpyxl.styles import Alignment, Font, PatternFill
from openpyxl.utils import get_column_letter
from openpyxl.worksheet.datavalidation import DataValidation

from fairfer_lib.companion.capstone.rubric import TOP_LEVEL, criteria, full_marks

# Columns of the marks, with their widths.
WHO = {"student": 18, "case": 18}
EVIDENCE = {"answer": 18, "truth": 18, "labels_bought": 9, "remark": 32, "model_reasoning": 80}
TO_FILL = PatternFill("solid", fgColor="FFF6D5")


def write_sheet(marks: pd.DataFrame, path: Path) -> None:
    rubric, workbook = criteria(), Workbook()
    sheet = workbook.create_sheet("Marks")
    del workbook["Sheet"]
    widths = WHO | {criterion.name: 11 for criterion in rubric}
    total = get_column_letter(len(widths) + 1)
    widths |= {f"Total of {full_marks()}": 8, "Feedback": 32} | EVIDENCE
    # The first criterion is the diagnosis.
    _fill(sheet, widths, marks.rename(columns={"points": rubric[0].name}).reindex(columns=list(widths)))

    columns = [get_column_letter(len(WHO) + position) for position in range(1, len(rubric) + 1)]
    levels = DataValidation(
        "whole", 0, TOP_LEVEL, showErrorMessage=True, allowBlank=True, error=f"Give 0 to {TOP_LEVEL} points."
    )
    sheet.add_data_validation(levels)
    for row in range(2, len(marks) + 2):
        cells = [f"{column}{row}" for column in columns]
        weighted = "+".join(f"{each.weight}*{cell}" for each, cell in zip(rubric, cells, strict=True))
        # A report that is half marked has no total, so that it cannot pass for a low one.
        sheet[f"{total}{row}"] = f'=IF(COUNT({cells[0]}:{cells[-1]})={len(cells)},{weighted},"")'
        for cell in cells:
            levels.add(cell)
            sheet[cell].fill = TO_FILL
    sheet.freeze_panes = f"{columns[0]}2"

    words = pd.DataFrame([each.name, each.weight, *each.levels.values()] for each in rubric)
    headings = {"Criterion": 16, "Weight": 8} | {f"Points: {level}": 45 for level in rubric[0].levels}
    _fill(workbook.create_sheet("Rubric"), headings, words)
    workbook.save(path)


def _fill(sheet: Any, widths: dict[str, int], rows: pd.DataFrame) -> None:
    headings = [name.replace("_", " ").capitalize() for name in widths]
    for row, values in enumerate([headings, *rows.astype(object).to_numpy().tolist()], 1):
        for column, value in enumerate(values, 1):
            cell = sheet.cell(row, column)
            if isinstance(value, str):
                cell.value = ILLEGAL_CHARACTERS_RE.sub("", value)
                cell.data_type = "s"  # A student's text is never a formula.
            elif not pd.isna(value):
                cell.value = value
            cell.font, cell.alignment = Font(bold=row == 1), Alignment(vertical="top", wrap_text=True)
    for column, width in enumerate(widths.values(), 1):
        sheet.column_dimensions[get_column_letter(column)].width = width
