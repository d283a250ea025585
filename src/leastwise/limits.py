"""Sizes past which leastwise refuses at once, so that a mistake cannot exhaust the machine."""

from dataclasses import dataclass

from leastwise.errors import DataError


@dataclass(frozen=True)
class Limit:
    """The most that is allowed of something, with words for it."""

    most: int
    unit: str

    def check(self, size: int, subject: str, remedy: str = "") -> None:
        """Refuse a size past the limit, saying what has it and what to do."""
        if size > self.most:
            message = f"{subject} is past the limit of {self.most:,} {self.unit}. {remedy}"
            raise DataError(message.strip())


MEBIBYTE = 1 << 20

ROW_BYTES = Limit(16 * MEBIBYTE, "bytes in one row")
LEVELS = Limit(100_000, "levels in one category")
GROUPS = Limit(5_000_000, "clusters or groups")
TERMS = Limit(2_000_000, "terms")
SUMMARY_TERMS = Limit(5_000, "terms for work on the p x p summary")
SUMMARY_BYTES = Limit(4096 * MEBIBYTE, "bytes of summaries for the folds")
MATRIX_BYTES = Limit(8192 * MEBIBYTE, "bytes for a wide matrix held in memory")
DEGREE = Limit(30, "for a degree")
FORMULA_DEPTH = Limit(100, "levels of nesting in a formula")
FORMULA_TERMS = Limit(100_000, "terms in a formula")
INTERACTING_CATEGORIES = Limit(8, "categories in one interaction")
WORKBOOK_BYTES = Limit(2048 * MEBIBYTE, "bytes in an unpacked workbook")
WORKBOOK_CELLS = Limit(100_000_000, "cells in a sheet")
CACHE_BYTES = Limit(16384 * MEBIBYTE, "bytes of parsed blocks in temporary files")
MODEL_BYTES = Limit(1024 * MEBIBYTE, "bytes in a model file")
