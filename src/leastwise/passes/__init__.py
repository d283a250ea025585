"""Which rows a model uses, and passes over them on threads or on Dask.

Which rows:        model_frame, row_filter, where, totals_row and split.
How a pass runs:   dataset, batches, cache, running, runner and dask_runner.
What passes learn: profile, extremes, quantiles and knots, from which learning makes the design.
Other results:     sums by level in keyed and cells; rows in memory from gather and shuffling.
"""
