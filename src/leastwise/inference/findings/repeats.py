"""Findings about files whose rows would count twice, in one fit or across a model's updates."""

from collections import Counter
from collections.abc import Sequence

from leastwise.errors import counted, listing
from leastwise.inference.results.record import Finding
from leastwise.passes.beginnings import Beginning, as_hashes, beginnings
from leastwise.passes.totals_row import Ends
from leastwise.tables.table import Request, Table


def repeated_files_finding(table: Table, ends: list[Ends], request: Request) -> Finding | None:
    """The finding about files that repeat another of the same table, or None.

    `ends` has each file's first numbers. Only files that agree in those are read again.
    """
    if len(sections := table.sections()) < 2:
        return None
    heads = {each.part: each.head[0].tobytes() for each in reversed(ends)}
    firsts = {section: heads.get(section[0]) for section in sections if section}
    counts = Counter(firsts.values())
    suspects = [section for section, first in firsts.items() if counts[first] > 1]
    if not suspects:
        return None
    found = beginnings(table, suspects, request)
    earlier = dict[int, Beginning]()
    sources = set[str]()
    pairs = list[str]()
    for each in sorted(found, key=lambda each: len(each.hashes)):
        same = (earlier[key] for key in each.hashes.tolist() if key in earlier)
        if each.source in sources:
            pairs.append(f"{each.source} is given twice")
        elif other := next(same, None):
            rows = counted(len(other.hashes), "row")
            pairs.append(f"{each.source} starts with the same {rows} as {other.source}")
        elif each.telling:
            earlier[int(each.hashes[-1])] = each
        sources.add(each.source)
    if not pairs:
        return None
    shown = listing(list(dict.fromkeys(pairs)), 3)
    return Finding("repeated-rows", [], f"Some rows come twice: {shown}. Give each file once.")


def added_before_finding(new: Sequence[Beginning], keys: list[str]) -> Finding | None:
    """The finding about new files that start as one that a model already has, or None."""
    hashes = as_hashes(keys)
    if not (again := [each.source for each in new if each.rows_among(hashes)]):
        return None
    message = (
        f"The model already had rows of {listing(again, 3)}, which "
        f"{'starts' if len(again) == 1 else 'start'} just as rows that were added before. "
        "Give only the new rows."
    )
    return Finding("repeated-rows", [], message)
