"""The rows that a model uses, and passes over them on threads or on Dask.

Which rows:        model_frame, row_filter, where, totals_row, split and dealing.
Other tables:      lagging adds lags to a table, and piles stores its rows by group.
How a pass runs:   dataset, batches and execution.
What passes learn: profile, extremes, knots and scales. learning makes the design from them.
Other results:     sums by level in level_sums; rows in memory from excerpt and gather, and
                   columns from whole; hashes of the first rows of each file in beginnings.
"""
