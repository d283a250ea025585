"""Tables that a Python caller already holds: frames, arrays and Dask partitions."""
