"""Tables in files: the readers of each format, and several files as one table.

Delimited text, such as CSV, is read by `tables.text`.
"""
