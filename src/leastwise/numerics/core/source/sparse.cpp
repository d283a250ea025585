// Products of CSR matrices with themselves.

#include "tiles.hpp"

// The upper triangle of S'WS in double-double, for the CSR columns S of the matrix, by the method
// of Gustavson (1978). `by_column` has the same entries as CSC. The key of entry (a, b) is
// a * sparse + b. `keys` and `values` have `room` for as many as there can be.
EXPORT Status multiply_sparse(const Matrix *x, const Matrix *by_column, const double *weights,
                              int64_t *keys, double *values, Index room, int64_t *count) {
    Scratch<Index> places(x->sparse);  // where each column's latest sum is, plus one
    if (!places.memory) return OUT_OF_MEMORY;
    const DoubledArray sums(values, room);
    Index used = 0;
    for (Index a = 0; a < x->sparse; a++) {
        const Index first = used;
        for (Index k = by_column->starts[a]; k < by_column->starts[a + 1]; k++) {
            Index row = by_column->columns[k];
            Doubled<double> factor = two_product(by_column->values[k], weights ? weights[row] : 1);
            for (Index other = x->starts[row]; other < x->starts[row + 1]; other++) {
                Index b = x->columns[other];
                if (b < a) continue;
                if (places.at[b] <= first) {
                    keys[used] = a * x->sparse + b;
                    sums.set<double>(used, {0, 0});
                    places.at[b] = ++used;
                }
                sums.add(places.at[b] - 1, factor * Doubled<double>{x->values[other], 0});
            }
        }
    }
    *count = used;
    return DONE;
}

// The step result += B' diag(inverse) B x, for the levels from `first` up to `stop`. B is some CSR
// tables side by side. The rows of `x` and `result` have `pitch` values.
EXPORT Status apply_square(const Matrix *const *tables, Index table_count, Index first, Index stop,
                           const double *inverse, const double *x, Index pitch, double *result) {
    for (Index level = first; level < stop; level++) {
        auto for_each_entry = [&](Index j, auto visit) __attribute__((always_inline)) {
            for (Index t = 0; t < table_count; j += tables[t++]->sparse * pitch) {
                const int32_t *columns = tables[t]->columns;
                const double *values = tables[t]->values;
                for (Index k = tables[t]->starts[level], end = tables[t]->starts[level + 1];
                     k < end; k++) {
                    visit(columns[k] * pitch + j, values[k]);
                }
            }
        };
        auto take_columns = [&](Index j, auto zero, const int count)
            __attribute__((always_inline)) {
            using Some = decltype(zero);
            Some mean[3] = {};
            for_each_entry(j, [&](Index at, double weight) {
                for (int q = 0; q < count; q++) mean[q] += weight * load<Some>(x + at + 4 * q);
            });
            for (int q = 0; q < count; q++) mean[q] *= inverse[level];
            for_each_entry(j, [&](Index at, double weight) {
                double *to = result + at;
                for (int q = 0; q < count; q++)
                    store(to + 4 * q, load<Some>(to + 4 * q) + weight * mean[q]);
            });
        };
        Index j = 0;
        for (; j + 12 <= pitch; j += 12) take_columns(j, Quad{}, 3);
        for (; j + 4 <= pitch; j += 4) take_columns(j, Quad{}, 1);
        for (; j < pitch; j++) take_columns(j, 0.0, 1);
    }
    return DONE;
}
