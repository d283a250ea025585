"""The steps of a fit to rows in time.

`lags` gives the table its lagged columns before the fit. After it, `history` keeps what a forecast
starts from, and `backtest` measures forecasts from past origins.
"""
