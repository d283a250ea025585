// Least squares on each of many runs of rows: groups, or windows that slide or grow.
//
// A run's Gram matrix is only ever added to. Taking old rows off a running sum would leave their
// rounding errors behind. So a window is a queue of two stacks (Tangwongsan, Hirzel and Schneider,
// 2017): its rows before `middle` are a suffix sum, and the others a prefix sum. Each row is added
// three times at most, however long the windows are.
//
// All sums and solves are in double-double. Each lane of a vector solves a run of its own.

#include "vectors.hpp"

namespace {

using Numbers = Doubled<Vector>;

// A column is constant if its variation is below this share of its squares, and a fit perfect if
// its residual squares are below this share of those that cancel in them. Both are float64's
// rounding.
constexpr double CONSTANT = 1e-29, PERFECT = 1e-29;

// The weighted products of the columns [1, X, y]. A Gram matrix is its lower triangle, with each
// row padded to whole vectors: `cells` high parts, and then as many low parts.
struct Rows {
    const double *columns, *weights;
    Index rows, size, cells = 0;
    Scratch<double> row;

    Rows(const double *z, const double *w, Index count, Index width)
        : columns(z), weights(w), rows(count), size(width + 1), row(size + LANES) {
        for (Index i = 0; i < size; i++) cells += round_up(i + 1, LANES);
    }

    // The step to = from + w z z' for one row z. The two may be the same matrix.
    INLINE void add(double *to, double *from, Index at) const {
        row.at[0] = 1;
        for (Index j = 1; j < size; j++) row.at[j] = columns[(j - 1) * rows + at];
        const DoubledArray source(from, cells), target(to, cells);
        for (Index i = 0, cell = 0; i < size; i++) {
            Doubled<double> factor{row.at[i], 0};
            if (weights) factor = two_product(factor.hi, weights[at]);
            for (Index j = 0; j <= i; j += LANES, cell += LANES) {
                Vector values = load(row.at + j);
                Numbers product = two_product(filled(factor.hi), values);
                product.lo = multiply_add(filled(factor.lo), values, product.lo);
                target.set(cell, normalised(source.get<Vector>(cell) + product));
            }
        }
    }
};

// The Gram matrices of runs whose starts and stops never go back.
struct Queue {
    const Rows &rows;
    const Index length, stride;  // of a Gram matrix; and the rows between suffix sums that are kept
    Index middle = 0, end = 0, expanded = -1;
    // marks[k] sums the k * stride rows before `middle`. `stretch` has the sums after one mark.
    Scratch<double> back, marks, stretch, total;

    Queue(const Rows &of, Index longest)
        : rows(of), length(2 * of.cells), stride(16 + Index(sqrt(double(longest)))), back(length),
          marks((longest / stride + 1) * length), stretch(stride * length), total(length) {}

    bool failed() const { return !(back.memory && marks.memory && stretch.memory && total.memory); }

    const double *of(Index start, Index stop) {
        if (start >= end) restart(start);
        if (start > middle) flip(start, stop);
        for (; end < stop; end++) rows.add(back.at, back.at, end);
        if (start == middle) return back.at;
        const DoubledArray front(suffix(start), rows.cells), rest(back.at, rows.cells);
        for (Index cell = 0; cell < rows.cells; cell += LANES)
            DoubledArray(total.at, rows.cells)
                .set(cell, normalised(front.get<Vector>(cell) + rest.get<Vector>(cell)));
        return total.at;
    }

  private:
    void restart(Index at) {
        middle = end = at;
        expanded = -1;
        memset(back.at, 0, length * sizeof(double));
    }

    // A step that moves all of a run's rows to the front stack.
    void flip(Index start, Index stop) {
        restart(stop);
        for (Index k = 1; k * stride < stop - start; k++) {
            double *mark = marks.at + k * length;
            for (Index i = 0; i < stride; i++)
                rows.add(mark, i ? mark : mark - length, stop - 1 - (k - 1) * stride - i);
        }
    }

    // The sum of the rows from `start` up to `middle`.
    double *suffix(Index start) {
        const Index mark = (middle - start - 1) / stride, last = (middle - start - 1) % stride;
        for (Index i = 0; mark != expanded && i <= last; i++) {
            double *sum = stretch.at + i * length;
            rows.add(sum, i ? sum - length : marks.at + mark * length,
                     middle - 1 - mark * stride - i);
        }
        expanded = mark;
        return stretch.at + last * length;
    }
};

INLINE Numbers less_product(Numbers from, Numbers a, Numbers b) {
    return from + a * Numbers{-b.hi, -b.lo};
}

// The number renormalised, also after a cancellation that leaves its low part the larger.
INLINE Numbers settled(Numbers a) { return two_sum(a.hi, a.lo); }

// 1 / a, or 0 where a is not positive.
INLINE Numbers reciprocal(Numbers a) {
    Vector first = a.hi > 0 ? 1 / a.hi : Vector{};
    Numbers rest = less_product({filled(1), Vector{}}, a, {first, Vector{}});
    return {first, (rest.hi + rest.lo) * first};
}

INLINE Vector square_root(Vector v) {
    for (int lane = 0; lane < LANES; lane++) v[lane] = sqrt(v[lane]);
    return v;
}

// Where the results go. The first three have a row for each run, of the intercept and the slopes.
struct Results {
    double *coef, *stderr_, *standardised, *r2, *df, *amplification;
};

// The factors G = L D L' of a Gram matrix in each lane, and the rows of V, the inverse of L.
//
// Row i of V has the weights that make column i less its fit on the earlier columns, whose squared
// length is D[i]. So the last row has minus the coefficients, and the last D is the residual sum
// of squares. A column of zeros is passed over, and so is a constant one beside an intercept. So
// are the ones if there is no intercept.
struct Solver {
    const Index size;
    const bool intercept;
    Scratch<Numbers> gram, lower, inverse, scaled, reciprocals;
    Scratch<Vector> lengths;
    Vector counts{};

    Solver(Index columns, bool has_intercept)
        : size(columns), intercept(has_intercept), gram(size * size), lower(size * size),
          inverse(size * size), scaled(size), reciprocals(size), lengths(size) {}

    bool failed() const {
        return !(gram.memory && lower.memory && inverse.memory && scaled.memory &&
                 reciprocals.memory && lengths.memory);
    }

    void set(int lane, const double *sums, Index cells, Index count) {
        counts[lane] = double(count);
        for (Index i = 0, cell = 0; i < size; cell += round_up(++i, LANES)) {
            for (Index j = 0; j <= i; j++) {
                gram.at[i * size + j].hi[lane] = sums[cell + j];
                gram.at[i * size + j].lo[lane] = sums[cells + cell + j];
            }
        }
    }

    // Row i of L and of V. The result is D[i]. `is_used` is 0 for a column to pass over, and
    // else 1.
    INLINE Numbers eliminate(Index i, Vector is_used) {
        Numbers *l = lower.at + i * size, *v = inverse.at + i * size, pivot = gram.at[i * size + i];
        for (Index j = 0; j < i; j++) {
            Numbers entry = gram.at[i * size + j];
            for (Index k = 0; k < j; k++)
                entry = less_product(entry, scaled.at[k], lower.at[j * size + k]);
            scaled.at[j] = settled(entry);
            l[j] = normalised(scaled.at[j] * reciprocals.at[j]);
            pivot = less_product(pivot, scaled.at[j], l[j]);
        }
        for (Index k = 0; k < i; k++) {
            Numbers entry{-l[k].hi, -l[k].lo};
            for (Index j = k + 1; j < i; j++)
                entry = less_product(entry, l[j], inverse.at[j * size + k]);
            v[k] = settled(entry);
        }
        v[i] = {filled(1), Vector{}};
        pivot = settled(pivot);
        reciprocals.at[i] = reciprocal({pivot.hi * is_used, pivot.lo});
        return pivot;
    }

    // The sum of squares of column i about its mean.
    INLINE Vector variation(Index i, Numbers per_weight) const {
        Numbers sum = gram.at[i * size];
        return settled(less_product(gram.at[i * size + i], normalised(sum * per_weight), sum)).hi;
    }

    // A step that solves every lane, and writes the first `lanes` of them as the runs from `first`.
    void solve(Index first, int lanes, const Results &out) {
        const Index last = size - 1;
        const Numbers per_weight = reciprocal(gram.at[0]);
        const Vector total = intercept ? variation(last, per_weight) : gram.at[size * size - 1].hi;
        Vector worst{}, df = counts, residual{};
        for (Index i = 0; i < size; i++) {
            const Vector squares = gram.at[i * size + i].hi;
            Vector is_used = filled(i || intercept);
            if (i && i < last) {
                Vector own = intercept ? variation(i, per_weight) : squares;
                is_used = own <= CONSTANT * squares ? Vector{} : is_used;
            }
            lengths.at[i] = square_root(squares);
            residual = eliminate(i, is_used).hi;
            Vector reach{};
            for (Index k = 0; k <= i; k++) {
                Vector weight = inverse.at[i * size + k].hi;
                reach += greater(weight, -weight) * lengths.at[k];
            }
            // The residuals of a perfect fit are zero, and so have no digits to lose.
            auto is_perfect = (df == 0) | (residual < PERFECT * reach * reach);
            const Vector pivot = i == last ? (is_perfect ? total : residual) : residual;
            Vector growth = pivot > 1e-200 ? reach * reach / pivot : filled(INFINITY);
            growth = is_used > 0 ? growth : Vector{};
            auto is_zero = (squares == 0) & (gram.at[i * size].hi == 0);
            auto is_in_range = is_zero | ((squares > 1e-200) & (squares < 1e200));
            growth = is_in_range ? growth : filled(INFINITY);
            worst = growth <= worst ? worst : (growth == growth ? growth : filled(INFINITY));
            if (i < last) df -= is_used;
        }
        residual = df > 0 ? greater(residual, Vector{}) : Vector{};
        const Vector per_row = per_weight.hi * counts / (counts - 1);
        auto write = [&](double *to, Index pitch, Vector values) {
            for (int lane = 0; lane < lanes; lane++) to[(first + lane) * pitch] = values[lane];
        };
        for (Index j = 0; j < last; j++) {
            Vector variance{};
            for (Index i = j; i < last; i++) {
                Vector weight = inverse.at[i * size + j].hi;
                variance += weight * weight * reciprocals.at[i].hi;
            }
            const Vector absent = reciprocals.at[j].hi > 0 ? Vector{} : filled(NAN);
            const Vector coef = absent - inverse.at[last * size + j].hi;
            const Vector spread = j ? greater(variation(j, per_weight), Vector{}) : filled(NAN);
            write(out.coef + j, last, coef);
            write(out.stderr_ + j, last, absent + square_root(variance * residual / df));
            write(out.standardised + j, last, coef * square_root(spread * per_row));
        }
        write(out.r2, 1, 1 - residual / total);
        write(out.df, 1, df);
        write(out.amplification, 1, worst);
    }
};

}  // namespace

// The fits of y on [1, X] for the runs of rows from starts[k] up to stops[k]. `z` is [X, y], column
// by column. A run's `amplification` is the most by which elimination magnifies a relative error in
// its Gram matrix. It is infinite if the columns are dependent, or too large or small to square.
EXPORT Status solve_runs(const double *z, Index count, Index width, const double *weights,
                         const int64_t *starts, const int64_t *stops, Index runs, Index intercept,
                         double *by_term, double *by_run) {
    Index longest = 0;  // of the runs that drop rows of the one before
    for (Index k = 1; k < runs; k++) {
        if (starts[k - 1] < starts[k] && starts[k] < stops[k - 1])
            longest = greater(longest, stops[k] - starts[k]);
    }
    const Rows rows(z, weights, count, width);
    Queue queue(rows, longest);
    Solver solver(rows.size, intercept);
    if (!rows.row.memory || queue.failed() || solver.failed()) return OUT_OF_MEMORY;
    const Index table = runs * width;
    const Results out{by_term, by_term + table, by_term + 2 * table,
                      by_run,  by_run + runs,   by_run + 2 * runs};
    for (Index first = 0; first < runs; first += LANES) {
        const int lanes = int(lesser<Index>(LANES, runs - first));
        for (int lane = 0; lane < lanes; lane++) {
            const Index start = starts[first + lane], stop = stops[first + lane];
            solver.set(lane, queue.of(start, stop), rows.cells, stop - start);
        }
        solver.solve(first, lanes, out);
    }
    return DONE;
}
