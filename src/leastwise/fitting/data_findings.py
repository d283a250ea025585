"""Findings about the rows and columns as they were read."""

import unicodedata
from collections.abc import Iterator

from leastwise.errors import counted, listing, quoted
from leastwise.fitting.census import Census
from leastwise.fitting.record import Finding

_LARGE_LOSS, _LARGE_FILL = 0.1, 0.3
_ROW_NUMBERS = ("id", "rownames", "unnamed: 0")
_LEFT_OUT = {
    "identifier": ("identifier", "is different in nearly every row, like a name or an ID"),
    "row labels": ("identifier", "holds row labels"),
    "empty": ("missing", "has no values"),
}


def data_findings(census: Census) -> Iterator[Finding]:
    for name, why in census.plan.left_out.items():
        code, cause = _LEFT_OUT[why]
        insist = " To use it, name it with -x." * (code == "identifier")
        yield Finding(code, [name], f"{name} {cause}, so it was left out.{insist}")
    for name, doubt in census.plan.doubts.items():
        yield Finding("reading", [name], f"{name}: {doubt}")
    if census.options.features is None and census.options.formula is None:
        for name in census.plan.predictors[:3]:
            if name.casefold() in _ROW_NUMBERS and census.plan.request[name] == "number":
                message = f"{name} was used as a number. If it only numbers the rows, --drop it."
                yield Finding("reading", [name], message)
    yield from _bad_rows(census)
    yield from _missing(census)
    yield from _levels(census)


def _bad_rows(census: Census) -> Iterator[Finding]:
    tally = census.count()
    if tally.bad:
        places = [(census.rows.locate(part, row), why) for part, row, why in tally.bad_examples]
        several = len({place.source for place, _ in places} | {census.rows.table.name}) > 1
        shown = [
            f"{place if several else f'{place.unit} {place.number}'} ({why})"
            for place, why in places
        ]
        more = [f"{tally.bad - len(shown):,} more"] * (tally.bad > len(shown))
        message = f"Skipped {counted(tally.bad, 'bad row')}: {listing(shown + more)}."
        yield Finding("bad-rows", list(tally.bad_columns), message)


def _missing(census: Census) -> Iterator[Finding]:
    tally = census.count()
    if tally.incomplete:
        share = tally.incomplete / tally.read
        gaps = listing([f"{name} in {count:,}" for name, count in tally.missing.most_common()], 30)
        message = f"Dropped {counted(tally.incomplete, 'row')} ({share:.1%}) with a gap: {gaps}."
        if vanished := _vanished(census):
            message += f" With them went every row of {listing(vanished)}."
        if tally.imputable > _LARGE_LOSS * tally.read:
            message += (
                f" That is a large loss: --missing impute would keep {tally.imputable:,} of them, "
                "or --drop the emptiest columns."
            )
        yield Finding("missing", [name for name, _ in tally.missing.most_common()], message)
    if tally.filled:
        gaps = listing([f"{name} in {count:,}" for name, count in tally.filled.most_common()], 30)
        message = f"Filled gaps with the training mean or commonest level: {gaps}."
        message += " Standard errors treat the filled values as known." * (
            not census.options.penalised
        )
        message += _heavy_fills(census)
        yield Finding("missing", [name for name, _ in tally.filled.most_common()], message)


def _heavy_fills(census: Census) -> str:
    assert census.training is not None
    tally, fills = census.count(), census.training.fills(census.plan)
    heavy = [
        f"{count / sum(tally.kept):.0%} of {name} is now "
        + (quoted(fill) if isinstance(fill := fills[name], str) else f"{fill:.6g}")
        for name, count in tally.filled.most_common()
        if count > _LARGE_FILL * sum(tally.kept)
    ]
    remedy = "--drop such a column or, if NA is one of its levels, give --na-values ''."
    return f" That is much: {listing(heavy)}. {remedy}" if heavy else ""


def _vanished(census: Census) -> list[str]:
    survey = census.everyone
    return [
        f"{name}[{level}]"
        for name, read in (survey.read_levels if survey else {}).items()
        for level in sorted(read - (survey.levels[name].keys() if survey else set()))
    ]


def _levels(census: Census) -> Iterator[Finding]:
    for name in census.plan.categories:
        assert census.training is not None
        levels = sorted(census.training.levels[name])
        if len(levels) == 1 and census.plan.intercept and not census.options.penalised:
            message = f"{name} is {quoted(levels[0])} in every training row, so it was left out."
            yield Finding("constant", [name], message)
        spellings: dict[str, list[str]] = {}
        for level in levels:
            spellings.setdefault(_gist(level), []).append(quoted(level))
        if twins := [" / ".join(each) for each in spellings.values() if len(each) > 1]:
            yield Finding(
                "similar-levels",
                [name],
                f"{name} has levels that differ only in case, width or punctuation: "
                f"{listing(twins)}. They were kept apart; if they mean the same, give them one "
                "spelling.",
            )


def _gist(level: str) -> str:
    letters = (char for char in unicodedata.normalize("NFKC", level) if char.isprintable())
    return " ".join("".join(letters).casefold().rstrip(".,;").split())
