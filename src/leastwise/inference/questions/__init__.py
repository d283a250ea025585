"""What is asked of a fitted model: tests, what drives the target, and how it fares on new rows."""
