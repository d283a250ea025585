"""Sizes past which leastwise refuses at once, so that a mistake cannot exhaust the machine."""

from dataclasses import dataclass

from leastwise.errors import DataError
from leastwise.messages import option

MEBIBYTE = 1 << 20


@dataclass(frozen=True)
class Limit:
    """The largest allowed size of something, with the words for what is counted."""

    most: int
    unit: str  # the words that follow the number in a message, such as "rows in an Excel sheet"

    def check(self, size: int, subject: str, remedy: str = "") -> None:
        """A check that `size` is within the limit. The error names the subject and the remedy."""
        if size > self.most:
            message = subject + f" is past the limit of {self.most:,} " + self.unit + "."
            if remedy:
                message += " " + remedy
            raise DataError(message)


ROW_BYTES = Limit(16 * MEBIBYTE, "bytes in one row")
LEVELS = Limit(100_000, "levels in one category")
GROUPS = Limit(20_000_000, "clusters, groups or absorbed levels")
CLUSTER_WAYS = Limit(6, "columns to cluster by")
TERMS = Limit(2_000_000, "terms")
SPLINE_TERMS = Limit(100_000, "terms in one interaction with splines")
SUMMARY_TERMS = Limit(5_000, "terms for work on the p x p summary")
TERMS_BESIDE_EFFECTS = Limit(1_000, "terms beside absorbed or random effects")
VARIANCES = Limit(120, "variances and correlations of random effects")
LINKED_EFFECTS = Limit(5_000, "random effects that are crossed with those of the largest group")
LINKED_BYTES = Limit(256 * MEBIBYTE, "bytes for the random effects outside the largest group")
LEVEL_BYTES = Limit(4096 * MEBIBYTE, "bytes for a number for each term and absorbed level")
SUMMARY_BYTES = Limit(4096 * MEBIBYTE, "bytes of summaries for the folds")
MATRIX_BYTES = Limit(8192 * MEBIBYTE, "bytes for a wide matrix held in memory")
JACKKNIFE_BYTES = Limit(512 * MEBIBYTE, "bytes of matrices for a jackknife over clusters")
CLASSES = Limit(50, "classes in a multinomial model without a penalty")
PENALISED_CLASSES = Limit(1_000, "classes in a multinomial model")
ORDERED_CLASSES = Limit(200, "classes in an ordinal model")
COVARIANCE_BYTES = Limit(512 * MEBIBYTE, "bytes for the covariance of an ordinal model")
CLASS_TERMS = Limit(10_000_000, "terms in all the equations of a multinomial model")
CLASS_CELLS = Limit(100_000_000, "rows times classes for a model that is fitted in memory")
ROBUST_ROWS = Limit(200_000_000, "rows in a Huber or quantile fit")
SHOWN_TERMS = Limit(10, "terms for " + option("steps", True))
PAIRS = Limit(5_000, "pairs of means")
GRID_CELLS = Limit(
    50_000_000, "combinations of levels times columns in one term, for adjusted means"
)
ADOPTION_PERIODS = Limit(2_000, "periods for adoption()")
DEGREE = Limit(30, "for a degree")
LAG = Limit(1_000, "periods for a lag")
LAGS = Limit(5_000, "lags in a formula")
HORIZON = Limit(2_000, "periods ahead")
FORECAST_CELLS = Limit(100_000_000, "units times periods times terms in a forecast")
FITTED_GROUPS = Limit(1_000_000, "groups to fit")
SPLINE_DF = Limit(200, "degrees of freedom")
FORMULA_DEPTH = Limit(100, "levels of nesting in a formula")
FORMULA_TERMS = Limit(100_000, "terms in a formula")
INTERACTING_CATEGORIES = Limit(8, "categories in one interaction")
WORKBOOK_BYTES = Limit(2048 * MEBIBYTE, "bytes in an unpacked workbook")
WORKBOOK_CELLS = Limit(100_000_000, "cells in a sheet")
SHEET_ROWS = Limit(1_048_576, "rows in an Excel sheet")
WRITTEN_SHEET_BYTES = Limit(2047 * MEBIBYTE, "bytes in an unpacked Excel sheet")
SHEET_COLUMNS = Limit(16_384, "columns in an Excel sheet")
CELL_LETTERS = Limit(32_767, "letters in an Excel cell")
UNPACKED_BYTES = Limit(1024 * MEBIBYTE, "bytes unpacked from one file")
UNPACKING_RATIO = 200  # a file may go past UNPACKED_BYTES, up to this many times its own size
LABELLED_CELLS = Limit(500_000_000, "cells in a Stata, SPSS or SAS file")
CACHE_BYTES = Limit(16384 * MEBIBYTE, "bytes of parsed blocks in temporary files")
MODEL_BYTES = Limit(1024 * MEBIBYTE, "bytes in a model file")
