"""The steps from a table to a fitted model's record. Start at fit.py.

`settling` and `choices` decide what the user left open, and `describe` builds the record.
`automatic`, `compare` and `updating` are other ways to fit. `steps` shows the working of a small
fit, and `story` gathers what a report needs.
"""
