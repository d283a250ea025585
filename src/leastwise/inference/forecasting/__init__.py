"""Forecasts of a series.

`forecast` makes the future periods and gathers what is known of them. `recursion` predicts them one
after another, and carries the error of each into the next.
"""
