// The accumulating pass: the Gram matrix Z'WZ of Z = [X - shift, y - shift, 1], tile by tile.
//
// Each tile is read once. While it is in the cache it gives its extremes, a family's weights and
// working target, its sums by category, and its products.

#include "losses.hpp"
#include "products.hpp"

// The arguments, as `_Pass` in products.py fills them in. Sums are added to what their arrays hold.
struct Pass {
    const double *y, *weights, *shift;
    const Point *point;  // if given, the pass is that of a Newton step from it
    Index exact, is_small_job;
    Index
        unpaired;  // the targets at the end of [X, y], whose products with each other may be wrong
    double *bounds;  // if given, of the dense columns and y
    double *dense;   // the products of Z: 2 x size x size
    double *mixed;   // the sparse columns by Z: 2 x (sparse + 1) x size
    double *tables;  // if given, the groups by each other: 2 x cells
    double *kept;    // if given, it takes the columns of sqrt(W) Z, for BLAS to multiply
    Index size, cells;
    double deviance;
};

namespace {

// The sums of w z in each sparse column, from the tile laid out by rows.
template <bool EXACT>
void add_mixed(const Tile &tile, const double *weights, double *by_rows, const Pass &pass) {
    const Index size = pass.size, width = tile.width;
    const DoubledArray sums(pass.mixed, (tile.x.sparse + 1) * size), z(by_rows, TILE * size);
    tile.to_rows(tile.column(0), z.hi, size);
    if (EXACT) tile.to_rows(tile.low(0), z.lo, size);
    tile.for_each_entry([&](Index i, Index column, double value) {
        Doubled<Vector> factor = two_product(filled(weights[i]), filled(value));
        for (Index j = 0; j < width; j += LANES) {
            if (EXACT) sums.add(column * size + j, factor * z.get<Vector>(i * size + j));
            else sums.add(column * size + j, factor.hi * load(z.hi + i * size + j));
        }
    });
}

// For each group its diagonal, and then its cross-table with each later group. Every table has a
// cell for each code, that of a row with no entry included.
void add_tables(const Tile &tile, const double *weights, bool weighted, const Pass &pass) {
    const DoubledArray sums(pass.tables, pass.cells);
    const Matrix &x = tile.x;
    for (Index a = 0, start = 0; a < x.group_count; a++) {
        for (Index b = a; b < x.group_count; b++) {
            const Group left = x.groups[a], right = x.groups[b];
            const Index pitch = a == b ? 0 : right.width + 1;
            auto for_each_row = [&](auto add) {
                for (Index i = 0, count = tile.count; i < count; i++) {
                    Index row = tile.rows[i];
                    add(start + left.codes[row] * pitch + right.codes[row], i, row);
                }
            };
            if (left.values || right.values || (weighted && pass.exact)) {
                for_each_row([&](Index cell, Index i, Index row) {
                    Doubled<double> product = two_product(left.values ? left.values[row] : 1,
                                                          right.values ? right.values[row] : 1);
                    sums.add(cell, product * Doubled<double>{weights[i], 0});
                });
            } else if (weighted) {
                for_each_row([&](Index cell, Index i, Index) { sums.add(cell, weights[i]); });
            } else {
                for_each_row([&](Index cell, Index, Index) { sums.hi[cell] += 1; });
            }
            start += left.width * pitch + right.width + 1;
        }
    }
}

// A step that multiplies each row by the square root of its weight.
void weigh(Tile &tile, const double *weights, bool exact) {
    alignas(64) double both[2 * TILE];
    DoubledArray roots(both, TILE);
    for (Index i = 0; i < tile.height; i++) roots.hi[i] = sqrt(weights[i]);
    for (Index i = 0; exact && i < tile.height; i += LANES) {
        Vector root = load(roots.hi + i);
        Doubled<Vector> square = two_product(root, root);
        Vector rest = ((load(weights + i) - square.hi) - square.lo) / (2 * root);
        store(roots.lo + i, root > 0 ? rest : Vector{});
    }
    for (Index j = 0; j < tile.width; j++) {
        double *z = tile.column(j);
        for (Index i = 0, stop = tile.height; i < stop; i += LANES) {
            if (!exact) {
                store(z + i, load(z + i) * load(roots.hi + i));
                continue;
            }
            Doubled<Vector> value{load(z + i), load(tile.low(j) + i)};
            value = normalised(value * roots.get<Vector>(i));
            store(z + i, value.hi);
            store(tile.low(j) + i, value.lo);
        }
    }
}

// A step that normalises a square of totals, and copies its upper triangle to the lower.
void mirror(Totals totals, Index width) {
    for (Index i = 0; i < width; i++) {
        for (Index j = i; j < width; j++) {
            Doubled<double> sum = totals.sums.get(i * totals.pitch + j);
            sum = two_sum(sum.hi, sum.lo);
            totals.sums.set(i * totals.pitch + j, sum);
            totals.sums.set(j * totals.pitch + i, sum);
        }
    }
}

}  // namespace

EXPORT Status accumulate(const Matrix *matrix, Pass *arguments) {
    const Matrix &x = *matrix;
    Pass &pass = *arguments;
    Tile tile(x, 2, pass.exact);
    ExactGram exact(tile, pass.is_small_job);
    Extremes extremes(pass.bounds ? x.dense + 1 : 0);
    Scratch<double> by_rows(x.sparse ? 2 * TILE * pass.size : 0);
    if (tile.failed() || exact.failed() || !extremes.found.memory || !by_rows.memory)
        return OUT_OF_MEMORY;
    const Totals totals{{pass.dense, pass.size * pass.size}, pass.size};
    const bool weighted = pass.weights || pass.point;
    double *target = tile.column(x.dense), *ones = tile.column(x.dense + 1);
    alignas(64) double weights[TILE], curvature[TILE];
    Doubled<double> deviance{pass.deviance, 0};
    while (tile.next()) {
        tile.read(pass.y, 0, target);
        tile.read(nullptr, 1, ones);
        tile.read(pass.weights, 1, weights);
        for (Index i = tile.count; i < tile.height; i++) weights[i] = 0;
        extremes.measure(tile);
        if (pass.exact) {
            tile.subtract_exactly(x.dense + 1, pass.shift);
            memset(tile.low(x.dense + 1), 0, 8 * TILE);
        } else {
            tile.subtract(x.dense + 1, pass.shift);
        }
        if (pass.point) {
            alignas(64) double eta[TILE] = {};
            tile.add_product(pass.point->coef, eta);
            double added = evaluate(tile, *pass.point, eta, weights, target, curvature);
            deviance = deviance + Doubled<double>{added, 0};
            for (Index i = 0; i < tile.height; i++) {
                target[i] /= curvature[i];
                weights[i] *= curvature[i];
            }
        }
        if (x.sparse)
            (pass.exact ? add_mixed<true> : add_mixed<false>)(tile, weights, by_rows.at, pass);
        if (pass.tables) add_tables(tile, weights, weighted, pass);
        if (weighted || tile.count < tile.height) weigh(tile, weights, pass.exact);
        if (pass.kept) {
            for (Index j = 0; j < tile.width; j++) {
                memcpy(pass.kept + j * (x.stop - x.first) + tile.first - x.first, tile.column(j),
                       8 * tile.count);
            }
        } else if (pass.exact) {
            exact.add(0, totals);
        } else {
            Columns all{tile.column(0), tile.width};
            add_products(tile, all, all, true, totals, pass.unpaired);
        }
    }
    extremes.widen(pass.bounds);
    if (!pass.kept) mirror(totals, tile.width);
    pass.deviance = isfinite(deviance.hi) ? deviance.hi + deviance.lo : deviance.hi;
    return DONE;
}

// The exact product A'B, where A is the first `split` columns of the matrix, and B the rest.
// `product` is 2 x height x pitch, and `zeros` has one for each column.
EXPORT Status multiply_exactly(const Matrix *x, Index split, Index is_small_job,
                               const double *zeros, double *product, Index height, Index pitch) {
    Tile tile(*x, 0, true);
    ExactGram exact(tile, is_small_job);
    if (tile.failed() || exact.failed()) return OUT_OF_MEMORY;
    while (tile.next()) {
        tile.subtract_exactly(tile.width, zeros);
        for (Index j = 0; j < tile.width; j++) {
            for (Index i = tile.count; i < tile.height; i++) tile.column(j)[i] = tile.low(j)[i] = 0;
        }
        exact.add(split, {{product, height * pitch}, pitch});
    }
    return DONE;
}
