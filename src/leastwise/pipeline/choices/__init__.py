"""The choices that a fit makes where the user leaves them open, and the cases where it stops.

`family`, `gaps`, `split`, `mean` and `standard_errors` each make one choice, and `stops` refuses
data that leaves no safe one. `assessment`, `serial` and `indicators` hold the tests and the
correction that choices rest on.

Each choice is reported as a `Choice`: one line that says what was chosen, why, and how to choose
otherwise. `lines` gathers them, and docs/choices.md describes them for users.
"""
