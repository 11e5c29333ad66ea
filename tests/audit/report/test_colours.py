import altair as alt
import pandas as pd

from fairfer_lib.audit.report import charts
from fairfer_lib.audit.report.colours import COATS, Palette


def colours(names, palette=None, scale=alt.Undefined):
    chart = (
        alt.Chart(pd.DataFrame({"name": names})).mark_point().encode(color=alt.Color("name:N", scale=scale))
    )
    painted = charts.specification(chart, "A chart", palette)["encoding"]["color"]["scale"]
    return dict(zip(painted["domain"], painted["range"], strict=True))


def test_a_name_keeps_its_colour_across_a_page():
    page = Palette()
    first, alone = colours(["utkface", "fairface"], page), colours(["other"], page)
    assert colours(["other", "fairface", "utkface"], page) == first | alone


def test_names_that_shared_a_colour_are_told_apart_when_they_meet():
    page = Palette()
    apart = {name: colours([name], page)[name] for name in "abcdefgh"}
    assert apart["a"] == apart["h"]
    assert len(set(colours(list(apart), page).values())) == 8


def test_coats_have_their_own_colours_and_groups_of_people_do_not():
    assert colours(list(COATS)[::-1]) == COATS
    assert list(colours(["black", "white"]).values()) == list(colours(["a", "b"]).values())


def test_a_chart_may_choose_its_own_colours():
    assert colours(["lime"], scale=alt.Scale(domain=["lime"], range=["red"])) == {"lime": "red"}
