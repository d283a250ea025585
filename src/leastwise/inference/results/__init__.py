"""The record of a fitted model, and prediction from it."""
