"""The labels that stand for columns and terms in a table or a figure for a paper."""

import re
from collections import Counter
from collections.abc import Mapping
from itertools import product

from leastwise.design.design import Category, Factor, columns_of_factor, names_of
from leastwise.design.parsing.tokens import in_formula
from leastwise.inference.results.record import Fit


class Labels:
    """The user's labels, and then those that the models' Stata, SPSS or SAS files gave."""

    def __init__(self, fits: list[Fit], given: Mapping[str, str]) -> None:
        own = {name: label for fit in fits for name, label in (fit.labels or {}).items()}
        counts = Counter(own.values())
        own = {n: label if counts[label] == 1 else f"{label} ({n})" for n, label in own.items()}
        self._labels = own | dict(given)
        for each in (each for fit in fits for each in fit.design.derived if each.cuts):
            if each.derived and each.derived[1] in self._labels:  # bands take their number's
                self._labels.setdefault(each.name, self._labels[each.derived[1]])

    def of(self, name: str) -> str:
        """The label of a column or of any other name, or else that name."""
        return self._labels.get(name, name)

    def within(self, name: str, columns: list[str]) -> str:
        """The label of something like log(wage), or else it with its columns' labels in it."""
        typed = {in_formula(each): self._labels[each] for each in columns if each in self._labels}
        if name in self._labels or not typed:
            return self.of(name)
        words = "|".join(map(re.escape, sorted(typed, key=len, reverse=True)))
        return re.sub(rf"(?<![\w.'])(?:{words})(?![\w.('])", lambda match: typed[match[0]], name)

    def of_terms(self, fit: Fit) -> dict[str, str]:
        """The label of each of a model's coefficients, by its name."""
        design = fit.design
        columns = []
        for term in design.terms:
            plain = product(*(names_of((factor,)) for factor in term))
            for names, labels in zip(plain, product(*map(self._of_factor, term)), strict=True):
                name = ":".join(names)
                columns.append(
                    self._labels.get(name, name if names == labels else " × ".join(labels))
                )
        classes = design.target.classes or ()
        labelled = fit.family.link.coefficient_names(columns, design.intercept, classes)
        pairs = zip(fit.result.terms, labelled, strict=True)
        return {term.name: self._labels.get(term.name, label) for term, label in pairs}

    def _of_factor(self, factor: Factor) -> list[str]:
        names = names_of((factor,))
        if not isinstance(factor, Category):
            return [self.within(name, columns_of_factor(factor)) for name in names]
        if (label := self._labels.get(factor.column)) is not None:
            pairs = zip(names, factor.levels, strict=True)
            return [self._labels.get(name, f"{label}: {level}") for name, level in pairs]
        return list(map(self.of, names))


def against_class(fit: Fit) -> str:
    """The end of a heading that names the class which the others are compared with, if one is."""
    classes = fit.design.target.classes
    is_compared = fit.family.by_class and not fit.family.has_order
    return f", against {classes[0]}" if classes and is_compared else ""
