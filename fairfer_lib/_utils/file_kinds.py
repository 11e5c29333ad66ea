"""What a file is, told from its first bytes, for the message that refuses it."""

import re
from collections.abc import Mapping
from pathlib import Path

HEIC_ADVICE = "Convert HEIC photographs to JPEG or PNG"
ZIP = "a zip archive. Unpack it and give the folder, or if it is a workbook, name it .xlsx"
IMAGE = "one image. Give a folder of images, or a table that lists them"
_KINDS = {
    rb"PK\x03\x04": ZIP,
    rb"\x1f\x8b|BZh\d1AY|\xfd7zXZ|7z\xbc\xaf|Rar!\x1a|.{257}ustar": "an archive. Unpack it first",
    rb".{4}ftyp(hei[cxms]|hev[cx]|m[is]f1)": f"a HEIC photograph. {HEIC_ADVICE}",
    rb"\xd0\xcf\x11\xe0": "an old or password-protected Excel file. Save it as .xlsx or CSV",
    rb"version https://git-lfs": "a Git LFS pointer, not the file itself. Fetch that with 'git lfs pull'",
    rb"(\.\./)*(\.git)?/annex/objects/": "a git-annex pointer. Fetch its file with 'git annex get'",
    rb"(\xef\xbb\xbf)?\s*<(?i:!doctype|html|head>|\?xml)": "a web page or XML. Download the file itself",
    rb"\xff\xd8\xff|\x89PNG|GIF8[79]a|II\*\0|MM\0\*|RIFF.{4}WEBP|BM.{4}\0{4}|P[56]\s+\d": IMAGE,
}


def kind_of(path: str | Path, further: Mapping[bytes, str] | None = None) -> str | None:
    """What a file is and what to do about it, if it is of a kind that is mistaken for another.

    ``further`` gives the caller's own kinds, by a pattern for their first bytes.
    """
    with Path(path).open("rb") as stream:
        start = stream.read(512)
    kinds = {**_KINDS, **(further or {})}
    return next((kind for mark, kind in kinds.items() if re.match(mark, start, re.DOTALL)), None)
