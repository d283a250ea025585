"""The meaning of a cell: a number, a date, a level or a missing value.

`formats` judges a column of text from a sample, and `typed` judges a column that declares its type.
`convert` then turns whole columns into numbers or labels.
"""
