import pytest

from fairfer_lib._utils.errors import InputError
from fairfer_lib._utils.outputs import staged_output


def write(out, **files):
    with staged_output(out, "test") as folder:
        for name, text in files.items():
            (folder / name).write_text(text)


def listing(out):
    return {path.name: path.read_text() for path in out.iterdir() if not path.name.startswith(".")}


def test_a_second_run_replaces_its_own_files_and_no_others(tmp_path):
    write(tmp_path, page="old", dropped="old", edited="old")
    (tmp_path / "notes").write_text("mine")
    (tmp_path / "edited").write_text("mine")
    write(tmp_path, page="new")
    assert listing(tmp_path) == {"page": "new", "notes": "mine", "edited": "mine"}


def test_a_clash_changes_nothing(tmp_path):
    write(tmp_path, page="old", other="old")
    (tmp_path / "page").write_text("mine")
    with pytest.raises(InputError, match="- page"):
        write(tmp_path, page="new", other="new")
    assert listing(tmp_path) == {"page": "mine", "other": "old"}


def test_a_run_can_follow_one_that_died_while_copying(tmp_path, monkeypatch):
    write(tmp_path, first="old", second="old")

    def copy_until_full(source, target):
        if source.name == "second":
            raise OSError("No space left on device")
        target.write_bytes(source.read_bytes())

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr("shutil.copyfile", copy_until_full)
        write(tmp_path, first="new", second="new")
    write(tmp_path, first="newer", second="newer")
    assert listing(tmp_path) == {"first": "newer", "second": "newer"}
