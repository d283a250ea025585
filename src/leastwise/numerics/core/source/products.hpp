// The products of the columns of tiles, in float64 or exactly, added to double-double totals.
//
// Totals have a row for each column of `left`, and `pitch` entries in a row. Blocks are whole, so
// both sizes must have room for three more. A Gram matrix gets its upper triangle only.
#pragma once

#include "tiles.hpp"

struct Totals {
    DoubledArray sums;
    Index pitch;
};

// Some columns of a tile, PITCH apart.
struct Columns {
    const double *at;
    Index count;
    const double *lengths = nullptr;  // Euclidean, which only exact products need
};

// Products in float64, in blocks of 3 x 4 that stay in registers. Each lane sums only the
// TILE / LANES terms of its own, which bounds the rounding error.
//
// The last `unpaired` columns of a Gram matrix before its ones need no products with each other.
INLINE void add_products(Tile &tile, Columns left, Columns right, bool upper, Totals totals,
                         Index unpaired = 0) {
    const Index paired = left.count - 1 - unpaired;
    Index each =
        1 + tile.lines * (upper ? 24 : 12) / (left.count * right.count - unpaired * unpaired + 1);
    for (Index j = 0; j < right.count; j += 4) {
        for (Index i = 0; i < (upper ? lesser(j + 4, left.count) : left.count); i += 3) {
            if (unpaired && i >= paired && i + 3 <= j && j + 4 < right.count) continue;
            const double *a = left.at + i * PITCH, *b = right.at + j * PITCH;
            Vector sums[3][4] = {};
            tile.fetch(each);
            for (Index row = 0; row < tile.height; row += LANES) {
                for (int q = 0; q < 4; q++) {
                    for (int p = 0; p < 3; p++) {
                        sums[p][q] = multiply_add(load(a + p * PITCH + row),
                                                  load(b + q * PITCH + row), sums[p][q]);
                    }
                }
            }
            for (int p = 0; p < 3; p++)
                totals.sums.add((i + p) * totals.pitch + j, sum_lanes(sums[p]));
        }
    }
}

// Exact products, in blocks of 1 x 4. By the Cauchy-Schwarz inequality, the product of two columns'
// lengths bounds every partial sum of theirs.
INLINE void add_exact_products(Tile &tile, Columns left, Columns right, bool upper, Totals totals) {
    Index each = 1 + tile.lines * (upper ? 8 : 4) / (left.count * right.count + 1);
    for (Index j = 0; j < right.count; j += 4) {
        for (Index i = 0; i < (upper ? lesser(j + 4, left.count) : left.count); i++) {
            const double *a = left.at + i * PITCH, *b = right.at + j * PITCH;
            Vector bias[4], high[4], low[4];
            Doubled<Vector> sums[4] = {};
            for (int q = 0; q < 4; q++)
                sums[q].hi = bias[q] = filled(BIAS * left.lengths[i] * right.lengths[j + q]);
            tile.fetch(each);
            for (Index row = 0; row < tile.height; row += LANES) {
                for (int q = 0; q < 4; q++)
                    add_biased(sums[q], load(a + row), load(b + q * PITCH + row));
            }
            for (int q = 0; q < 4; q++) {
                high[q] = sums[q].hi - bias[q];
                low[q] = sums[q].lo;
            }
            totals.sums.add(i * totals.pitch + j, Doubled<Quad>{sum_lanes(high), sum_lanes(low)});
        }
    }
}

// The Gram matrix of a tile of double-double columns H + L, as H'H + L'H + H'L.
//
// Only H'H needs exact products. Most columns have no low parts, so those that do are packed side
// by side for L'H. The columns from `split` on are multiplied by those before it, or for a `split`
// of zero by each other.
struct ExactGram {
    Tile &tile;
    bool is_small_job;
    Index pitch;
    Scratch<double> lengths, crossed;
    Scratch<Index> packed;

    ExactGram(Tile &of, bool small_job)
        : tile(of), is_small_job(small_job), pitch(round_up(tile.width, 4)),
          lengths(tile.width + 8), crossed(2 * 6 * pitch), packed(tile.width) {}
    bool failed() const { return !lengths.memory || !crossed.memory || !packed.memory; }

    // A step that adds the tile's products. It overwrites the low parts.
    void add(Index split, Totals totals) {
        Index width = tile.width, count = 0;
        if (is_small_job) return add_one_by_one(split, totals);
        for (Index j = 0; j < width; j++) {
            lengths.at[j] = tile.length(tile.column(j));
            Vector seen{};
            for (Index i = 0; i < tile.height; i += LANES) {
                seen = (Vector)((Bits)seen | (Bits)load(tile.low(j) + i));
            }
            if (!any_nonzero(seen)) continue;
            memmove(tile.low(count), tile.low(j), 8 * tile.height);
            packed.at[count++] = j;
        }
        Columns left{tile.column(0), split ? split : width, lengths.at};
        Columns right{tile.column(split), width - split, lengths.at + split};
        add_exact_products(tile, left, right, !split, totals);
        for (Index k = 0; k < count; k += 6) {
            Index some = lesser<Index>(6, count - k);
            // Of two blocks, the columns of one need only meet those of the other.
            Index from = packed.at[k + some - 1] < split ? split : 0;
            Index to = split && packed.at[k] >= split ? split : width;
            memset(crossed.at, 0, 8 * 2 * 6 * pitch);
            Totals small{{crossed.at, 6 * pitch}, pitch};
            add_products(tile, {tile.low(k), some}, {tile.column(from), to - from}, false, small);
            for (Index r = 0; r < some; r++) {
                for (Index j = from, own = packed.at[k + r]; j < to; j++) {
                    Index i = lesser(own, j), other = greater(own, j);
                    if (split && (i >= split || other < split)) continue;
                    double term = crossed.at[r * pitch + j - from];
                    totals.sums.lo[i * totals.pitch + other - split] += j == own ? 2 * term : term;
                }
            }
        }
    }

    // Plain double-double sums take four times as long, and are ten to a hundred times as exact.
    void add_one_by_one(Index split, Totals totals) {
        const DoubledArray z(tile.hi.at, tile.lo.at);
        for (Index i = 0; i < (split ? split : tile.width); i++) {
            for (Index j = split ? split : i; j < tile.width; j++) {
                totals.sums.add(i * totals.pitch + j - split,
                                inner(z, i * PITCH, z, j * PITCH, tile.height));
            }
        }
    }
};
