"""What a model is asked to be, and how a table's columns become its model matrix.

What was asked:    spec has the options, and parsing reads formulas.
Roles of columns:  plan, which roles and forms fill in, with unfit for columns left out unasked.
The saved design:  design, expression, splines, effects and relations. coding makes its terms.
Encoding rows:     screen, levels and encode, with estimability for rows that are new.
Rows in time:      periods has calendars, and series the record of units, lags and last rows.
Algebra of terms:  powers, derivatives and priors.
"""
