"""What a model is asked to be, and how a table's columns become its model matrix.

What was asked:    spec has the options, and parsing reads formulas.
Roles of columns:  plan, with unfit for the columns that are left out unasked.
The saved design:  design, expression, splines, effects and relations. coding makes its terms.
Encoding rows:     screen, levels and encode, with estimability for rows that are new.
Algebra of terms:  powers, derivatives and priors.
"""
