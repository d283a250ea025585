"""A model's arithmetic as text, written once for SQL and for the script of the report's page.

`writer` describes the prediction, and `expressions` a formula's expressions. A `Language` spells
them, with the subexpressions of `sharing`.
"""
