"""The writers of Word, Excel and LaTeX files, which know nothing of models.

`word` and `xlsx` share the parts in `office`. `sections` writes an answer as Word or as `latex`.
"""
