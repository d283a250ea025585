// A block of the model matrix, read in tiles: runs of rows that stay in the processor's cache.
//
// Whatever the layout and the type of the source, a tile holds float64 columns side by side. So
// every later step is a loop of vectors down a column.
#pragma once

#include "vectors.hpp"

constexpr Index TILE = 128;        // rows
constexpr Index PITCH = TILE + 8;  // from one column to the next. A power of two would collide.

// These three are filled in by `Described` in matrices.py.

// Some dense columns, in any layout. The strides are in bytes.
struct Piece {
    const char *values;
    const double *lows;  // for double-double columns, their low parts, column by column
    Index columns, row_stride, column_stride;
    Index size;  // of a value: 8 for float64, 4 for float32 and 1 for a boolean
};

// The columns of a category. Row i has values[i], or 1, in column codes[i], or none for `width`.
struct Group {
    const int32_t *codes;
    const double *values;
    Index width;
};

// Dense pieces, and then `sparse` more columns: those of the groups, or a CSR matrix.
struct Matrix {
    Index rows, dense, sparse, piece_count, group_count;
    const Piece *pieces;
    const Group *groups;
    const int64_t *starts;
    const int32_t *columns;
    const double *values;
    const int64_t *chosen;  // the rows to read, or null for a run of all rows
    Index first, stop;      // the run, as places in `chosen` if there is that
};

struct Tile {
    const Matrix &x;
    Index width;  // the dense columns of x, and any that the caller adds
    Scratch<double> hi, lo;
    Scratch<const char *> ahead;  // the cache lines of the next tile
    Index lines = 0, fetched = 0;
    Index first = 0, count = 0;  // the place of the first row, and the number of rows
    Index height = 0;            // the count, with copies of the last row up to whole vectors
    Index rows[TILE];

    // There are spare columns of zeros, so that no block of products needs an edge case.
    Tile(const Matrix &matrix, Index added, bool exact)
        : x(matrix), width(x.dense + added), hi((width + 8) * PITCH),
          lo(exact ? (width + 8) * PITCH : 0), ahead((x.dense + 2) * TILE / 8) {}

    bool failed() const { return !hi.memory || !lo.memory || !ahead.memory; }
    double *column(Index j) const { return hi.at + j * PITCH; }
    double *low(Index j) const { return lo.at + j * PITCH; }

    // Whether there are more rows. If so, the tile now has their dense columns.
    bool next() {
        if (!move_on()) return false;
        read_dense();
        return true;
    }

    // Whether there are more rows. If so, the tile now stands for them, but has read nothing.
    bool move_on() {
        first = count ? first + count : x.first;
        if (first >= x.stop) return false;
        count = lesser(TILE, x.stop - first);
        height = round_up(count, 8);
        for (Index i = 0, row = first; i < TILE; i++) rows[i] = row + i;
        for (Index i = count; i < height; i++) rows[i] = first + count - 1;
        for (Index i = 0; x.chosen && i < height; i++) rows[i] = x.chosen[rows[i]];
        lines = fetched = 0;
        return true;
    }

    void read_dense() {
        for (Index p = 0, j = 0; p < x.piece_count; j += x.pieces[p++].columns) {
            read(x.pieces[p], column(j));
        }
    }

    // A step that reads the tile's rows of a vector, or else fills them with one value.
    void read(const double *values, double otherwise, double *to) {
        if (values) return read({(const char *)values, nullptr, 1, 8, 8, 8}, to);
        for (Index i = 0; i < height; i++) to[i] = otherwise;
    }

    // A step that lists the lines of a piece in the next tile, if it is packed by rows or by
    // columns.
    void look_ahead(const Piece piece) {
        if (x.chosen || first + 2 * TILE > x.stop) return;
        bool by_columns = piece.row_stride == piece.size;
        if (!by_columns && piece.row_stride != piece.size * piece.columns) return;
        if (!by_columns && piece.column_stride != piece.size) return;
        const char **to = ahead.at + lines;
        for (Index j = 0; j < (by_columns ? piece.columns : 1); j++) {
            const char *from =
                piece.values + j * piece.column_stride + (first + TILE) * piece.row_stride;
            for (Index at = 0; at < TILE * piece.row_stride; at += 64) *to++ = from + at;
        }
        lines = to - ahead.at;
    }

    // A step that asks for some lines of the next tile, so that memory works while we multiply.
    // The callers' counts only spread the requests over their work, and change no result.
    INLINE void fetch(Index each) {
        Index stop = lesser(fetched + each, lines);
        for (Index line = fetched; line < stop; line++) __builtin_prefetch(ahead.at[line], 0, 2);
        fetched = stop;
    }

    double length(const double *values) const { return sqrt(dot(values, values, height)); }

    // A step that takes the shift off some columns.
    void subtract(Index columns, const double *shift) {
        for (Index j = 0, stop = height; j < columns; j++) {
            double *to = column(j), centre = shift[j];
            for (Index i = 0; centre != 0 && i < stop; i += 8) {
                for (Index k = i; k < i + 8; k += LANES) store(to + k, load(to + k) - centre);
            }
        }
    }

    // A step that takes the shift off some columns without rounding, into high and low parts.
    void subtract_exactly(Index columns, const double *shift) {
        for (Index j = 0, stop = height; j < columns; j++) {
            double *to = column(j), *rest = low(j);
            Vector centre = filled(-shift[j]);
            for (Index i = 0; i < stop; i += LANES) {
                Doubled<Vector> value = two_sum(load(to + i), centre);
                store(to + i, value.hi);
                store(rest + i, value.lo);
            }
        }
        for_each_low([&](Index i, Index j, double given) {
            Doubled<double> value = two_sum(column(j)[i], low(j)[i] + given);
            column(j)[i] = value.hi;
            low(j)[i] = value.lo;
        });
    }

    // A step that calls visit(i, column, value) for each low part of the double-double columns.
    template <class Visit> INLINE void for_each_low(Visit visit) const {
        for (Index p = 0, j = 0; p < x.piece_count; j += x.pieces[p++].columns) {
            for (Index k = 0; x.pieces[p].lows && k < x.pieces[p].columns; k++) {
                for (Index i = 0; i < count; i++)
                    visit(i, j + k, x.pieces[p].lows[k * x.rows + rows[i]]);
            }
        }
    }

    // A step that calls visit(i, column, value) for each entry of the sparse columns. A row with
    // no entry in a group is given the spare column `x.sparse`, which is quicker than a branch.
    template <class Visit> INLINE void for_each_entry(Visit visit) const {
        for (Index g = 0, start = 0; g < x.group_count; start += x.groups[g++].width) {
            const Group group = x.groups[g];
            const Index spare = x.sparse, stop = count;
            auto place = [&](Index code) { return code == group.width ? spare : start + code; };
            for (Index i = 0; !group.values && i < stop; i++)
                visit(i, place(group.codes[rows[i]]), 1.0);
            for (Index i = 0; group.values && i < stop; i++)
                visit(i, place(group.codes[rows[i]]), group.values[rows[i]]);
        }
        for (Index i = 0; x.starts && i < count; i++) {
            for (Index k = x.starts[rows[i]]; k < x.starts[rows[i] + 1]; k++) {
                visit(i, (Index)x.columns[k], x.values[k]);
            }
        }
    }

    // A step that adds the product of the dense columns with `coef` to `eta`.
    void add_product(const double *coef, double *eta) const {
        for (Index i = 0; i < height; i += 8 * LANES) {
            Vector sums[8] = {};
            for (Index j = 0; j < x.dense; j++) {
                for (int k = 0; k < 8; k++)
                    sums[k] =
                        multiply_add(load(column(j) + i + k * LANES), filled(coef[j]), sums[k]);
            }
            for (int k = 0; k < 8; k++)
                store(eta + i + k * LANES, load(eta + i + k * LANES) + sums[k]);
        }
    }

    // A step that adds the product of the sparse columns with their part of `coef` to `eta`.
    void add_sparse_product(const double *coef, double *eta) const {
        for_each_entry(
            [&](Index i, Index j, double value) { eta[i] += value * coef[x.dense + j]; });
    }

    // A step that lays columns out as rows, `pitch` apart. It writes whole groups of four.
    void to_rows(const double *columns, double *to, Index pitch) const {
        for (Index i = 0; i < height; i += 4) {
            for (Index j = 0; j < width; j += 4) {
                Quad q[4];
                for (int k = 0; k < 4; k++) q[k] = load<Quad>(columns + (j + k) * PITCH + i);
                transpose(q);
                for (int k = 0; k < 4; k++) store(to + (i + k) * pitch + j, q[k]);
            }
        }
    }

  private:
    // NumPy takes any byte but 0 for true.
    struct Boolean {
        uint8_t byte;
        operator double() const { return byte != 0; }
    };

    void read(const Piece piece, double *to) {
        bool is_run = !x.chosen && count == TILE;
        if (piece.size == 8 && piece.column_stride == 8 && piece.columns >= 4) {
            read_rows(piece, to);
        } else if (piece.size == 8) {
            read_columns<double>(piece, is_run, to);
        } else if (piece.size == 4) {
            read_columns<float>(piece, is_run, to);
        } else {
            read_columns<Boolean>(piece, is_run, to);
        }
        look_ahead(piece);
    }

    // Float64 stored row by row is transposed four by four. The last four columns may overlap.
    void read_rows(const Piece piece, double *to) const {
        for (Index i = 0, stop = height; i < stop; i += 4) {
            const char *from[4];
            for (int k = 0; k < 4; k++) from[k] = piece.values + rows[i + k] * piece.row_stride;
            auto transposed = [&](Index j) __attribute__((always_inline)) {
                Quad q[4];
                for (int k = 0; k < 4; k++) q[k] = load<Quad>(from[k] + 8 * j);
                transpose(q);
                for (int k = 0; k < 4; k++) store(to + (j + k) * PITCH + i, q[k]);
            };
            for (Index j = 0; j + 4 < piece.columns; j += 4) transposed(j);
            transposed(piece.columns - 4);
        }
    }

    template <class T>
    void read_columns(const Piece piece, bool is_run, double *__restrict to) const {
        for (Index j = 0; j < piece.columns; j++, to += PITCH) {
            const char *from = piece.values + j * piece.column_stride;
            if (is_run && piece.row_stride == sizeof(T)) {
                from += first * sizeof(T);
                for (Index i = 0; i < TILE; i += 16) {
                    for (Index k = i; k < i + 16; k++) to[k] = load<T>(from + k * sizeof(T));
                }
            } else {
                for (Index i = 0; i < height; i++)
                    to[i] = load<T>(from + rows[i] * piece.row_stride);
            }
        }
    }
};

// The least and the greatest value of each of some columns, NaN aside, kept lane by lane.
struct Extremes {
    Index columns;
    Scratch<Vector> found;

    explicit Extremes(Index count) : columns(count), found(2 * count) {
        for (Index j = 0; found.memory && j < 2 * count; j++)
            found.at[j] = filled(j % 2 ? -INFINITY : INFINITY);
    }

    void measure(const Tile &tile) {
        for (Index j = 0; j < columns; j++) {
            const double *from = tile.column(j);
            Vector least = found.at[2 * j], most = found.at[2 * j + 1], other_least = least,
                   other_most = most;
            for (Index i = 0, last = tile.height - LANES; 2 * i <= last;
                 i += LANES) {  // from both ends
                least = lesser(load(from + i), least);
                most = greater(load(from + i), most);
                other_least = lesser(load(from + last - i), other_least);
                other_most = greater(load(from + last - i), other_most);
            }
            found.at[2 * j] = lesser(least, other_least);
            found.at[2 * j + 1] = greater(most, other_most);
        }
    }

    // A step that widens `bounds`, the least values and then the greatest, to hold what was found.
    void widen(double *bounds) const {
        for (Index j = 0; j < columns; j++) {
            for (int lane = 0; lane < LANES; lane++) {
                bounds[j] = lesser(found.at[2 * j][lane], bounds[j]);
                bounds[columns + j] = greater(found.at[2 * j + 1][lane], bounds[columns + j]);
            }
        }
    }
};
