"""Many fits to one table: one for each group, window or target. Start at fit.py.

`planning` settles what they share, and `runs` which stored rows each has. Any of them can be a
`plain` fit, by the whole pipeline. Where they are many and of least squares, `together` solves them
at once. `estimates` holds the figures of either way, and `result` the whole, with its `notes`.
"""
