"""Many least-squares fits with classical errors, solved together from their Gram matrices.

They have one design, which `shared` learns. `runs` solves groups and windows, and `targets` several
targets. A fit that is in any doubt, by `screening` or by its digits, is left to a plain fit.
"""
