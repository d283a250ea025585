"""Several models side by side, as journals print them.

`content` has the lines, with `facts` under the coefficients, in the user's `style`. `formats`
writes them as text, and `documents` as Word and Excel files.
"""
