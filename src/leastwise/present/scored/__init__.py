"""The output of `predict`: the columns that it adds, its file formats, and its notes."""
