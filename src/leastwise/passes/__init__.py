"""Which rows a model uses, and passes over them on threads or on Dask.

Which rows:        model_frame, row_filter, where, totals_row, split and dealing.
How a pass runs:   dataset, batches and execution.
What passes learn: profile, extremes, quantiles and knots, from which learning makes the design.
Other results:     sums by level in keyed and cells; rows in memory from excerpt, gather and
                   shuffling; the first rows of each file in beginnings.
"""
