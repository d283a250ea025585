import pandas as pd
from oracles import mixed_frame

import leastwise as lw


def test_a_large_category_is_one_line_and_hides_no_number(rng, cli, tmp_path):
    rows = mixed_frame(rng, 4000).assign(shop=[f"s{n}" for n in rng.integers(0, 600, 4000)])
    model = lw.fit(rows, formula="y ~ shop + a + city")
    lines = model.summary().splitlines()
    assert len(lines) < 45 and any(line.startswith("a ") for line in lines)
    assert "shop[s17]" not in model.summary() and "city[Rome]" in model.summary()
    model.save(tmp_path / "model.json")
    whole = cli("show", tmp_path / "model.json", "--all").out
    assert whole.index("\nshop[s2] ") < whole.index("\nshop[s10] ") < whole.index("\nshop[s599] ")


def test_declared_levels_keep_their_order(rng):
    size = pd.Categorical(rng.choice(["S", "M", "L"], 120), ["S", "M", "L"], ordered=True)
    text = lw.fit(mixed_frame(rng).assign(size=size), "y").summary()
    assert text.index("\nsize[M]") < text.index("\nsize[L]")


def test_grave_findings_come_first_and_those_of_a_kind_are_merged(rng):
    rows = mixed_frame(rng).assign(**{f"c{n}": 1 for n in range(9)})
    model = lw.fit(rows.assign(copy=rows.y * 2), "y")
    text = model.summary()
    assert (
        text.index("Typically off")
        < text.index("What to beware of\n- leak")
        < text.index("Also worth knowing")
        < text.index("- constant")
    )
    assert text.count("- constant") == 1
