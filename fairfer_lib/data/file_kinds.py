"""What a file is, told from its first bytes, for the message that refuses it."""

import re
from pathlib import Path

HEIC_ADVICE = "Convert HEIC photographs to JPEG or PNG"
_KINDS = {
    rb"PK\x03\x04": "a zip archive. Unpack it and give the folder, or if it is a workbook, name it .xlsx",
    rb"\x1f\x8b|BZh\d1AY|\xfd7zXZ|7z\xbc\xaf|Rar!\x1a|.{257}ustar": "an archive. Unpack it first",
    rb".{4}ftyp(hei[cxms]|hev[cx]|m[is]f1)": f"a HEIC photograph. {HEIC_ADVICE}",
    rb"\xd0\xcf\x11\xe0": "an old or password-protected Excel file. Save it as .xlsx or CSV",
    rb"version https://git-lfs": "a Git LFS pointer, not the file itself. Fetch that with 'git lfs pull'",
    rb"\s*<(?i:!doctype html|html)": "a web page. Download the file itself",
}
_IMAGE = rb"\xff\xd8\xff|\x89PNG|GIF8[79]a|II\*\0|MM\0\*|RIFF.{4}WEBP|BM.{4}\0{4}|P[56]\s+\d"


def _start(path: str | Path) -> bytes:
    with Path(path).open("rb") as stream:
        return stream.read(512)


def other_kind(path: str | Path) -> str | None:
    """What a file is and what to do about it, if it is of a kind that is mistaken for a table or an image."""
    start = _start(path)
    return next((kind for mark, kind in _KINDS.items() if re.match(mark, start, re.DOTALL)), None)


def looks_like_image(path: str | Path) -> bool:
    return bool(re.match(_IMAGE, _start(path), re.DOTALL))
