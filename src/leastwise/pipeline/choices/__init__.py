"""What a fit chooses where the user leaves it open, and where it stops instead. One choice a file.

Each choice is told as a `Choice`: one line that says what was chosen, why, and how to choose
otherwise. docs/choices.md describes them for users.
"""
