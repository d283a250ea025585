"""Where a pass runs, on threads or on Dask, and the cache of blocks that later passes read."""
