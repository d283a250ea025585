// Passes that cost rows times terms: linear predictors, residuals, scores and extremes.
//
// Coefficients and results list the dense columns, then the sparse ones, then one spare.

#include "losses.hpp"
#include "products.hpp"

namespace {

// The dense columns less the shift, for passes that multiply them only with vectors.
//
// Such a pass waits for memory. So long rows of float64 are used where they lie, since to lay them
// out as columns would take as long again.
struct Shifted {
    Tile &tile;
    const double *shift;
    const Piece *pieces = tile.x.pieces;
    const Index width = tile.x.dense;
    const bool by_rows = tile.x.piece_count == 1 && pieces->size == 8 &&
                         pieces->column_stride == 8 && width >= 3 * LANES;

    const char *row(Index i) const { return pieces->values + tile.rows[i] * pieces->row_stride; }
    template <class T> INLINE T at(const char *row, Index j) const {
        return load<T>(row + 8 * j) - load<T>(shift + j);
    }

    bool next() {
        if (!tile.move_on()) return false;
        if (by_rows) {
            tile.look_ahead(*pieces);
        } else {
            tile.read_dense();
            tile.subtract(width, shift);
        }
        return true;
    }

    // A step that adds the product of the rows with `coef` to `eta`.
    void add_product(const double *coef, double *eta) {
        if (!by_rows) return tile.add_product(coef, eta);
        for (Index i = 0; i < tile.height; i += 4) {
            const char *rows[4] = {row(i), row(i + 1), row(i + 2), row(i + 3)};
            Vector sums[4] = {};
            tile.fetch(width / 5);
            Index j = 0;
            for (; j + LANES <= width; j += LANES) {
                for (int k = 0; k < 4; k++)
                    sums[k] = multiply_add(at<Vector>(rows[k], j), load(coef + j), sums[k]);
            }
            store(eta + i, load<Quad>(eta + i) + sum_lanes(sums));
            for (; j < width; j++) {
                for (int k = 0; k < 4; k++) eta[i + k] += at<double>(rows[k], j) * coef[j];
            }
        }
    }

    // A step that adds the product of the columns with `scores` to `sums`.
    void add_sums(const double *scores, double *sums) {
        if (!by_rows) {
            for (Index j = 0; j < width; j++) {
                tile.fetch(TILE / 12);
                sums[j] += dot(tile.column(j), scores, tile.count);
            }
            return;
        }
        double *partial = (double *)memset(tile.column(0), 0, 8 * width);
        for (Index i = 0; i < tile.height; i += 4) {
            const char *rows[4] = {row(i), row(i + 1), row(i + 2), row(i + 3)};
            const Quad factors = load<Quad>(scores + i);
            auto add = [&](auto sum, Index j) __attribute__((always_inline)) {
                using T = decltype(sum);
                for (int k = 0; k < 4; k++)
                    sum = multiply_add(at<T>(rows[k], j), filled<T>(factors[k]), sum);
                store(partial + j, load<T>(partial + j) + sum);
            };
            Index j = 0;
            tile.fetch((width + 3) / 4);
            for (; j + LANES <= width; j += LANES) add(Vector{}, j);
            for (; j < width; j++) add(0.0, j);
        }
        add_multiple(sums, 1, partial, width);
    }
};

}  // namespace

// The dense columns less the shift, each row times its factor. `result` is column by column.
EXPORT Status shift_columns(const Matrix *x, const double *shift, const double *factor,
                            double *result) {
    Tile tile(*x, 0, false);
    if (tile.failed()) return OUT_OF_MEMORY;
    alignas(64) double factors[TILE];
    while (tile.next()) {
        tile.read(factor, 1, factors);
        for (Index j = 0; j < x->dense; j++) {
            double *__restrict to = result + j * (x->stop - x->first) + tile.first - x->first;
            const double *from = tile.column(j);
            for (Index i = 0; i < tile.count; i++) to[i] = (from[i] - shift[j]) * factors[i];
            tile.fetch(TILE / 8);
        }
    }
    return DONE;
}

// The least value of each dense column and then the greatest, NaN aside, widening `bounds`.
EXPORT Status measure_columns(const Matrix *x, double *bounds) {
    Tile tile(*x, 0, false);
    Extremes extremes(x->dense);
    if (tile.failed() || !extremes.found.memory) return OUT_OF_MEMORY;
    while (tile.next()) extremes.measure(tile);
    extremes.widen(bounds);
    return DONE;
}

// The step result += (X - shift) @ coef.
EXPORT Status predict(const Matrix *x, const double *shift, const double *coef, double *result) {
    Tile tile(*x, 0, false);
    if (tile.failed()) return OUT_OF_MEMORY;
    for (Shifted dense{tile, shift}; dense.next();) {
        alignas(64) double eta[TILE] = {};
        dense.add_product(coef, eta);
        tile.add_sparse_product(coef, eta);
        add_multiple(result + tile.first, 1, eta, tile.count);
    }
    return DONE;
}

// Each row's deviance, score and curvature, as the three rows of `result`.
EXPORT Status derivatives(Index loss, const double *eta, const double *y, Index count,
                          double *result) {
    auto step = [&](Index i, Index lanes) __attribute__((always_inline)) {
        Vector at{}, target{};
        memcpy(&at, eta + i, 8 * lanes);
        memcpy(&target, y + i, 8 * lanes);
        Terms terms = terms_of(loss, at, target);
        memcpy(result + i, &terms.deviance, 8 * lanes);
        memcpy(result + count + i, &terms.score, 8 * lanes);
        memcpy(result + 2 * count + i, &terms.curvature, 8 * lanes);
    };
    Index whole = count - count % LANES;
    for (Index i = 0; i < whole; i += LANES) step(i, LANES);
    if (whole < count) step(whole, count - whole);
    return DONE;
}

// The sums [X - shift]'Wr, then one spare entry, then 1'Wr and the weighted deviance. Here r is
// each row's score at the point or, without a point, y itself.
EXPORT Status sum_scores(const Matrix *x, const double *shift, const double *y,
                         const double *weights, const Point *point, double *sums) {
    Tile tile(*x, 0, false);
    if (tile.failed()) return OUT_OF_MEMORY;
    alignas(64) double scores[TILE], weight[TILE], curvature[TILE];
    double *sparse_sums = sums + x->dense, *totals = sparse_sums + x->sparse + 1;
    for (Shifted dense{tile, shift}; dense.next();) {
        tile.read(y, 0, scores);
        tile.read(weights, 1, weight);
        for (Index i = tile.count; i < tile.height; i++) weight[i] = 0;
        if (point) {
            alignas(64) double eta[TILE] = {};
            dense.add_product(point->coef, eta);
            totals[1] += evaluate(tile, *point, eta, weight, scores, curvature);
        }
        totals[0] += dot(scores, weight, tile.count);
        for (Index i = 0; i < tile.height; i++) scores[i] *= weight[i];
        dense.add_sums(scores, sums);
        tile.for_each_entry(
            [&](Index i, Index j, double value) { sparse_sums[j] += value * scores[i]; });
    }
    return DONE;
}

// The sums X'Wr, then one spare entry, then 1'Wr and r'Wr, in double-double, for the residuals
// r = y - intercept - X @ coef. However much cancels in r, it is rounded only once. So X needs no
// shift. Without y, the target is zero.
EXPORT Status sum_residuals(const Matrix *x, const double *y, const double *weights,
                            const double *coef, double intercept_hi, double intercept_lo,
                            double *result) {
    Tile tile(*x, 2, false);
    Scratch<double> lengths(tile.width + 4), dense_sums(2 * (tile.width + 4));
    if (tile.failed() || !lengths.memory || !dense_sums.memory) return OUT_OF_MEMORY;
    const Totals products{{dense_sums.at, tile.width + 4}, 0};
    const Index dense = x->dense, last = dense + x->sparse + 1;
    const DoubledArray sums(result, last + 2);
    alignas(64) double both[2 * TILE] = {}, weighted[TILE];
    const DoubledArray r(both, TILE);
    while (tile.next()) {
        double bound = 0;
        for (Index j = 0; j < dense; j++)
            bound += fabs(coef[j]) * (lengths.at[j] = tile.length(tile.column(j)));
        tile.read(y, 0, r.hi);
        for (Index i = 0; i < tile.height; i += 4 * LANES) {
            const Vector bias = filled(BIAS * bound);
            Doubled<Vector> fit[4] = {{bias, {}}, {bias, {}}, {bias, {}}, {bias, {}}};
            tile.fetch(1 + dense * LANES / 4);
            for (Index j = 0; j < dense; j++) {
                for (int k = 0; k < 4; k++)
                    add_biased(fit[k], load(tile.column(j) + i + k * LANES), filled(-coef[j]));
            }
            for (int k = 0; k < 4; k++) {
                Doubled<Vector> target = two_sum(load(r.hi + i + k * LANES), filled(-intercept_hi));
                r.set(i + k * LANES,
                      target + Doubled<Vector>{fit[k].hi - bias, fit[k].lo - intercept_lo});
            }
        }
        tile.for_each_low([&](Index i, Index j, double low) { r.lo[i] -= low * coef[j]; });
        tile.for_each_entry([&](Index i, Index j, double value) {
            r.set(i, r.get(i) + two_product(value, -coef[dense + j]));
        });
        double *residuals = tile.column(dense + 1);
        tile.read(nullptr, 1, tile.column(dense));
        tile.read(weights, 1, weighted);
        for (Index i = 0; i < tile.height; i++) residuals[i] = r.hi[i] + r.lo[i];
        for (Index i = tile.count; i < tile.height; i++) residuals[i] = 0;
        for (Index i = 0; i < tile.height; i++) weighted[i] *= residuals[i];
        for (Index j = dense; j < dense + 2; j++) lengths.at[j] = tile.length(tile.column(j));
        const double length = tile.length(weighted);
        add_exact_products(tile, {weighted, 1, &length}, {tile.column(0), tile.width, lengths.at},
                           false, products);
        tile.for_each_low(
            [&](Index i, Index j, double low) { products.sums.lo[j] += low * weighted[i]; });
        tile.for_each_entry([&](Index i, Index j, double value) {
            sums.add(dense + j, two_product(value, weighted[i]));
        });
    }
    for (Index j = 0; j < tile.width; j++)
        sums.add(j < dense ? j : last + j - dense, products.sums.get(j));
    return DONE;
}
