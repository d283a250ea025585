"""The prediction of separated rows in SQL, by the rule of `design.estimability`."""

from typing import NamedTuple

from leastwise.present.sql import links
from leastwise.present.sql.dialects.dialect import Dialect


class Pulls(NamedTuple):
    """Expressions for how strongly each cause takes a row's mean to 0, and to 1."""

    down: list[str]
    up: list[str]
    reaches_one: bool


def mean_or_limit(link: str, eta: str, guards: str, pulls: Pulls, dialect: Dialect) -> str:
    """The limit on the side of the strongest pull, and the ordinary mean where nothing pulls.

    `eta` is NULL for a row that cannot be read. `guards` is 0, or NULL for a row that has no
    ordinary prediction.
    """

    predictor = dialect.shared(eta)
    down, up = (
        dialect.shared(f"{dialect.greatest}(0e0, {', '.join(each)})")
        for each in (pulls.down, pulls.up)
    )
    cases = [f"WHEN {down} > {up} THEN 0e0 + 0e0 * {predictor}"]
    if pulls.reaches_one:
        cases.append(f"WHEN {up} > {down} THEN 1e0 + 0e0 * {predictor}")
    mean = links.mean(link, f"({predictor} + {guards})", dialect)
    return f"CASE {' '.join(cases)} WHEN {down} + {up} = 0 THEN {mean} END"
