import pandas as pd
import pytest
from PIL import Image

from tests.replicas import FER2013_CLASSES


@pytest.fixture(scope="session")
def faces(tmp_path_factory):
    """Twenty flat grey pictures. Row i has the level 10 i, so a picture tells which row it came from."""
    folder = tmp_path_factory.mktemp("faces")
    rows = []
    for number in range(20):
        Image.new("L", (24, 24), 10 * number).save(folder / f"{number}.png")
        rows.append(
            {
                "path": str(folder / f"{number}.png"),
                "expression": FER2013_CLASSES[number % 7],
                "split": ["train", "valid", "test"][number % 3],
                "gender": number % 2,
                "race": number // 5,
                "age": number % 5,
            }
        )
    return pd.DataFrame(rows)


@pytest.fixture
def touch(tmp_path):
    """Make empty files: listing a data set opens no image."""

    def make(*names):
        for name in names:
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).touch()
        return tmp_path

    return make
