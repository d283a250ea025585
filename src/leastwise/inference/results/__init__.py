"""The record of a fitted model, and its predictions, intervals and errors on new rows."""
