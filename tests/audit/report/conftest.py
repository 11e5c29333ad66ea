import pandas as pd
import pytest


@pytest.fixture
def table():
    def make(**groups):
        """A table of predictions, from each gender's counts such as ``{"smile>no_smile": 10}``."""
        rows = [
            (*kind.split(">"), group)
            for group, counts in groups.items()
            for kind, count in counts.items()
            for _ in range(count)
        ]
        return pd.DataFrame(rows, columns=["expression", "prediction", "gender"])

    return make


@pytest.fixture
def smiles(table):
    def make(size=200, **missed):
        """``size`` faces of each expression in each group, with so many smiles and other faces misread."""
        return table(
            **{
                group: {
                    "smile>smile": size - first,
                    "smile>no_smile": first,
                    "no_smile>no_smile": size - second,
                    "no_smile>smile": second,
                }
                for group, (first, second) in missed.items()
            }
        )

    return make
