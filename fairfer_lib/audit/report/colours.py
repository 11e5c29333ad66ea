"""Which colour, shape and dash each named series has."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

GREY = "#8c8c8c"
# Okabe and Ito's colour-blind-safe colours, with a blue that also shows on a dark page.
COLOURS = ["#2b83c6", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#56b4e9", GREY, "#b5a800"]
SHAPES = [
    "circle",
    "square",
    "triangle-up",
    "diamond",
    "cross",
    "triangle-down",
    "triangle-right",
    "triangle-left",
]
DASHES = [[1, 0], [7, 3], [2, 3], [9, 3, 2, 3], [4, 4], [1, 5], [12, 4], [5, 2, 1, 2]]
# The drawn creatures' coats. Words such as "black" and "white" name groups of people, and must not be added.
COATS = {"sky": "#4aa8ee", "lime": "#93c01f", "mint": "#25b88a", "lilac": "#a880e0"}
# A status has one colour in every chart and table.
STATUSES = {
    **dict.fromkeys(["confirmed", "confirmed in reverse", "fail"], COLOURS[4]),
    "no gap found": COLOURS[0],
    **dict.fromkeys(["too few faces", "not measured"], GREY),
    **dict.fromkeys(["undecided", "gap not confirmed"], COLOURS[1]),
    "pass": COLOURS[2],
}


class Palette:
    """Remembers each name's style, so that the charts of one page agree."""

    def __init__(self) -> None:
        self._slots: dict[Any, int] = {}

    def slots(self, names: Sequence[Any]) -> list[int]:
        """A position among the styles for each name. Within a chart, being told apart comes first."""
        chosen: dict[Any, int] = {}
        known = self._slots | {coat: slot for slot, coat in enumerate(COATS)}
        for name in names:
            if name in known and known[name] not in chosen.values():
                chosen[name] = known[name]
        for name in names:
            if name not in chosen:
                here, on_page = Counter(chosen.values()), Counter(self._slots.values())
                # Grey looks like "no finding", so it is the last resort.
                chosen[name] = min(
                    range(len(COLOURS)), key=lambda slot: (here[slot], COLOURS[slot] == GREY, on_page[slot])
                )
                self._slots.setdefault(name, chosen[name])
        return [chosen[name] for name in names]

    def paint(self, specification: dict[str, Any]) -> None:
        """Give a range to every scale of names in a Vega-Lite chart that has not chosen its own."""
        for channel, encoding, rows in _encodings(specification, specification.get("datasets", {}), []):
            scale = encoding.get("scale", {})
            if encoding.get("type") != "nominal" or scale is None or {"range", "scheme"} & scale.keys():
                continue
            names = scale.get("domain") or _names_in(rows, encoding)
            if not isinstance(names, list) or not names:
                continue
            slots = self.slots(names)
            styles: dict[str, list[Any]] = {
                "shape": [SHAPES[slot] for slot in slots],
                "strokeDash": [DASHES[slot] for slot in slots],
                "color": [COATS.get(name, COLOURS[slot]) for name, slot in zip(names, slots, strict=True)],
            }
            encoding["scale"] = scale | {"domain": names, "range": styles[channel]}


def _names_in(rows: list[dict[str, Any]], encoding: dict[str, Any]) -> list[Any]:
    present = dict.fromkeys(row[encoding["field"]] for row in rows if encoding.get("field") in row)
    first = encoding["sort"] if isinstance(encoding.get("sort"), list) else []
    return [name for name in dict.fromkeys([*first, *present]) if name in present]


def _encodings(view: dict[str, Any], datasets: dict[str, Any], rows: list[Any]) -> list[tuple[str, Any, Any]]:
    """Each channel that tells series apart, with its encoding and the rows that it reads."""
    rows = datasets.get(view.get("data", {}).get("name"), rows)
    found = [
        (channel, encoding, rows)
        for channel, encoding in view.get("encoding", {}).items()
        if channel in ("color", "shape", "strokeDash")
    ]
    parts = [part for key in ("layer", "concat", "hconcat", "vconcat") for part in view.get(key, [])]
    for part in [*parts, view["spec"]] if "spec" in view else parts:
        found += _encodings(part, datasets, rows)
    return found
