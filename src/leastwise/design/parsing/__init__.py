"""The parsers of formulas and conditions, from their tokens to expressions and terms."""
