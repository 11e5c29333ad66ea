"""What the command line says when the machine, and not the input, is at fault."""

import errno
import io
import warnings

import pytest

from fairfer_lib._utils.errors import InputWarning
from fairfer_lib._utils.files import atomic_path, cache_root
from fairfer_lib.cli import main


@pytest.fixture
def command(monkeypatch):
    def command(work):
        monkeypatch.setattr("fairfer_lib.cli.embed.run", lambda _: work())
        return main(["embed", "faces", "--model", "model.yml", "--out", "out.parquet"])

    return command


def test_a_full_disk_is_named(command, tmp_path, capsys):
    def fill():
        with atomic_path(tmp_path / "out.parquet"):
            raise OSError(errno.ENOSPC, "No space left on device")

    assert command(fill) == 1
    assert capsys.readouterr().err == f"fairfer: {tmp_path / 'out.parquet'}: No space left on device.\n"


def test_a_cache_that_cannot_be_made_names_its_setting(command, tmp_path, monkeypatch, capsys):
    (tmp_path / "home").touch()
    monkeypatch.setenv("FAIRFER_CACHE", str(tmp_path / "home" / "cache"))
    assert command(lambda: (cache_root() / "embeddings").mkdir(parents=True)) == 1
    assert "set FAIRFER_CACHE" in capsys.readouterr().err


def test_a_terminal_that_lacks_a_character_still_prints(command, monkeypatch):
    terminal = io.TextIOWrapper(io.BytesIO(), encoding="latin-1")
    monkeypatch.setattr("sys.stdout", terminal)
    assert command(lambda: print("é: p ≤ 0.05", flush=True)) == 0
    assert terminal.buffer.getvalue() == b"\xe9: p \\u2264 0.05\n"


@pytest.mark.filterwarnings("always")
def test_a_warning_about_the_input_is_a_sentence(command, capsys):
    assert command(lambda: warnings.warn("fear is never predicted", InputWarning, stacklevel=1)) == 0
    assert capsys.readouterr().err == "fairfer: warning: fear is never predicted\n"
