"""Tables that a Python caller holds: frames, arrays, streams of Arrow batches and Dask frames."""
