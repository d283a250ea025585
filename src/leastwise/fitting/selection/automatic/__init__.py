"""The search behind the option `auto`. `search` has its steps in order."""
