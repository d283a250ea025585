// Products of a sparse matrix B with a block-diagonal matrix S, for mixed models.
//
// B has a block of `depth` rows for each level. The entries of level j are starts[j] up to
// starts[j + 1], and each is one column of that block. S is held as rows of `size` numbers, each
// being the part of a row that lies in its own block, or *bin*. So entry (a, b) of S is at
// a * size + b % size. All the entries of one level lie in one bin.

#include "tiles.hpp"

// The step S -= A'B, where A has the pattern of B. `places` is each column modulo `size`.
EXPORT Status subtract_in_bins(const int64_t *starts, Index levels, const int32_t *columns,
                               const int32_t *places, Index depth, const double *a,
                               const double *b, Index size, double *s) {
    const Index entries = starts[levels];
    for (Index j = 0; j < levels; j++)
        for (Index e = starts[j]; e < starts[j + 1]; e++) {
            double *__restrict row = s + columns[e] * size;
            for (Index k = 0; k < depth; k++) {
                const double factor = a[k * entries + e], *values = b + k * entries;
                for (Index f = starts[j]; f < starts[j + 1]; f++)
                    row[places[f]] -= factor * values[f];
            }
        }
    return DONE;
}

// The entries of B S that lie in the pattern of B, for a symmetric S.
EXPORT Status multiply_in_bins(const int64_t *starts, Index levels, const int32_t *columns,
                               const int32_t *places, Index depth, const double *b, Index size,
                               const double *s, double *product) {
    const Index entries = starts[levels];
    for (Index j = 0; j < levels; j++)
        for (Index e = starts[j]; e < starts[j + 1]; e++) {
            const double *row = s + columns[e] * size;
            for (Index k = 0; k < depth; k++) {
                const double *values = b + k * entries;
                double sum = 0;
                for (Index f = starts[j]; f < starts[j + 1]; f++) sum += row[places[f]] * values[f];
                product[k * entries + e] = sum;
            }
        }
    return DONE;
}
