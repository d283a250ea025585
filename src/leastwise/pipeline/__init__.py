"""The steps from a table to a fitted model's record. Start at entry.py and fit.py.

`settling` and `choices` decide what the user left open, and `describe` builds the record.
`automatic`, `compare`, `updating` and `many` are other ways to fit, and `series` has the steps for
rows in time. `steps` shows the working of a small fit, and `story` gathers what a report needs.
"""
