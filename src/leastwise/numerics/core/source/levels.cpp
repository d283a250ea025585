// Sums by level, and the columns that absorbed effects leave.
//
// `codes` is rows by effects, and D has a dummy for each code. Every table is stored row by row.

#include "tiles.hpp"

// The step sums += D'W values, where `values` is rows by columns and `sums` levels by columns.
EXPORT Status sum_by_level(const int32_t *codes, Index rows, Index effects, const double *values,
                           Index columns, const double *weights, double *sums) {
    for (Index i = 0; i < rows; i++) {
        const double *from = values + i * columns, weight = weights ? weights[i] : 1;
        for (Index k = 0; k < effects; k++) {
            double *to = sums + codes[i * effects + k] * columns;
            Index j = 0;
            for (; j + 4 <= columns; j += 4)
                store(to + j, load<Quad>(to + j) + weight * load<Quad>(from + j));
            for (; j < columns; j++) to[j] += weight * from[j];
        }
    }
    return DONE;
}

// The columns Z = X - shift - D shares[:, :-1], with D shares[:, -1] as one more, and the product
// eta = Z @ coef + D shares[:, -1]. Code c stands for the row levels[c] of `shares`.
EXPORT Status within_levels(const Matrix *x, const double *shift, const int32_t *codes,
                            Index effects, const int32_t *levels, const double *shares,
                            const double *coef, double *z, double *eta) {
    Tile tile(*x, 0, false);
    const Index dense = x->dense, columns = dense + 1, pitch = round_up(columns, 4);
    Scratch<double> by_rows(TILE * pitch);
    if (tile.failed() || !by_rows.memory) return OUT_OF_MEMORY;
    auto take_rows = [&](const Index count) __attribute__((always_inline)) {
        for (Index i = 0, row = tile.first; i < tile.count; i++, row++) {
            const double *from = by_rows.at + i * pitch;
            double *__restrict to = z + row * columns;
            auto share = [&](Index of, Index k) {
                return shares + levels[codes[of * count + k]] * columns;
            };
            auto total = [&](auto sum, Index j) {
                for (Index k = 0; k < count; k++) sum += load<decltype(sum)>(share(row, k) + j);
                return sum;
            };
            tile.fetch(1 + dense / 8);
            for (Index k = 0; k < count && row + 8 < x->stop; k++) {
                __builtin_prefetch(share(row + 8, k));
                __builtin_prefetch(share(row + 8, k) + dense);
            }
            Quad products{};
            double product = 0;
            Index j = 0;
            for (; j + 4 <= dense; j += 4) {
                Quad left = load<Quad>(from + j) - total(Quad{}, j);
                store(to + j, left);
                products += left * load<Quad>(coef + j);
            }
            for (; j < dense; j++) product += (to[j] = from[j] - total(0.0, j)) * coef[j];
            to[dense] = total(0.0, dense);
            eta[row] =
                (products[0] + products[1]) + (products[2] + products[3]) + product + to[dense];
        }
    };
    while (tile.next()) {
        tile.subtract(dense, shift);
        tile.to_rows(tile.column(0), by_rows.at, pitch);
        // With the usual counts spelt out, the compiler unrolls the loops over the effects.
        if (effects == 1) take_rows(1);
        else if (effects == 2) take_rows(2);
        else if (effects == 3) take_rows(3);
        else take_rows(effects);
    }
    return DONE;
}
