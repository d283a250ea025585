"""The compiled core: the inner loops in C++, and the border at which their arguments are checked.

The C++ in `source` trusts what it is given. So every call goes through a function here, which
checks each array's type and shape, and each index that the loop will follow.

- `library` loads the build that suits the processor, and calls it.
- `matrices` describes a `Matrix` to the core.
- `products` has Gram matrices and exact products.
- `normal_equations` has centring, elimination and other double-double loops over a Gram matrix.
- `residuals` has linear predictors, a family's terms, scores and residuals.
- `levels` has sums by level.
- `bins` has the sparse products of mixed models.
- `runs` has least squares on many groups or windows.
- `sparse` has products of CSR matrices with themselves.
- `steps` has coordinate descent and gradient descent.
"""
