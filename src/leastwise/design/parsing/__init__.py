"""The parsers of formulas and conditions. Start at `formula`, whose result is made of `atoms`.

Each parser extends the one before: `arithmetic`, `lags`, `calls` and `formula`. They read `tokens`.
`foreign` and `idioms` answer other packages' notation with what to write here.
"""
