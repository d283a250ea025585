"""The runners of a pass, on threads or on Dask, and the cache of blocks that later passes read."""
