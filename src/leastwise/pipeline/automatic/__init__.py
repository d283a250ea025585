"""The fit under --auto: `fit` runs the search of `kinds`, and tests it in a `trial`."""
