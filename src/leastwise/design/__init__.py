"""From columns to a numeric matrix: formulas, terms and levels."""
