// Double-double loops over a Gram matrix: centring, quadratic forms and elimination.
//
// Each array holds its high parts and then its low parts, and each matrix is stored row by row.

#include "vectors.hpp"

namespace {

using Number = Doubled<double>;

INLINE Number negated(Number a) { return {-a.hi, -a.lo}; }

// The step work[to + j] += factor * other[from + j], for j from `first` up to `stop`.
INLINE void add_row(DoubledArray work, Index to, Number factor, DoubledArray other, Index from,
                    Index first, Index stop) {
    Doubled<Vector> factors{filled(factor.hi), filled(factor.lo)};
    Index j = first;
    for (; j + LANES <= stop; j += LANES) work.add(to + j, factors * other.get<Vector>(from + j));
    for (; j < stop; j++) work.add(to + j, factor * other.get(from + j));
}

}  // namespace

// The product of a matrix with a vector.
EXPORT Status apply(double *matrix, Index rows, Index columns, double *vector, double *result) {
    for (Index i = 0; i < rows; i++) {
        DoubledArray(result, rows)
            .set(i, inner({matrix, rows * columns}, i * columns, {vector, columns}, 0, columns));
    }
    return DONE;
}

// The forms v'Gv, rounded to float64, for each row v of `vectors`.
EXPORT Status quadratic_forms(double *gram, Index size, double *vectors, Index count,
                              double *result) {
    const DoubledArray g(gram, size * size), v(vectors, count * size);
    for (Index k = 0; k < count; k++) {
        Number sum{0, 0};
        for (Index i = 0; i < size; i++) {
            if (v.hi[k * size + i] != 0)
                sum = sum + v.get(k * size + i) * inner(g, i * size, v, k * size, size);
            sum = two_sum(sum.hi, sum.lo);
        }
        result[k] = sum.hi;
    }
    return DONE;
}

// A step that moves the products of [Z, 1] from the shift to the means of Z, in place. The last row
// becomes those means less the shift, and `means` gets them rounded.
EXPORT Status centre(double *products, Index size, const double *shift, double *means) {
    const DoubledArray work(products, size * size);
    const Index last = size - 1, sums = last * size;
    for (Index j = 0; j < last; j++) {
        work.set(sums + j, work.get(sums + j) / work.get(sums + last));
        means[j] = normalised(work.get(sums + j) + Number{shift[j], 0}).hi;
    }
    for (Index i = 0; i < last; i++)
        add_row(work, i * size, negated(work.get(i * size + last)), work, sums, 0, last);
    return DONE;
}

// Gaussian elimination of a Gram matrix G, which skips the redundant columns.
//
// It works on [G | I], held in one matrix: G in the upper triangle, and what I becomes below it.
// Once the earlier rows have been taken off row i, its left part holds the weights v for which X v
// is column i less its fit on the earlier columns, and its diagonal holds the pivot |X v|^2.
//
// This takes the rows from `first` up to `stop` of a 2 x size x size matrix. A row's pivot goes to
// `pivots`, which is 2 x size, or is zero there if it does not stand clear of the errors that
// `noise` and `rounding` give the row's weights. Rounding counts for at most `ceilings`. `limits`
// has the three.
EXPORT Status eliminate(double *matrix, Index size, Index first, Index stop, const double *limits,
                        double *pivot_parts) {
    const double *noise = limits, *rounding = limits + size, *ceilings = limits + 2 * size;
    const DoubledArray work(matrix, size * size), pivots(pivot_parts, size);
    for (Index i = first; i < stop; i++) {
        for (Index j = 0; j < i; j++) work.set<double>(i * size + j, {0, 0});
        for (Index j = 0; j < i; j++) {
            if (pivots.hi[j] == 0 || work.hi[j * size + i] == 0) continue;
            Number factor = negated(work.get(j * size + i) / pivots.get(j));
            add_row(work, i * size, factor, work, j * size, 0, j + 1);
            add_row(work, i * size, factor, work, j * size, i, size);
        }
        Doubled<double> pivot = work.get(i * size + i);
        work.set<double>(i * size + i, {1, 0});
        double by_noise = 0, by_rounding = 0;
        for (Index j = 0; j <= i; j++) {
            by_noise += fabs(work.hi[i * size + j]) * noise[j];
            by_rounding += fabs(work.hi[i * size + j]) * rounding[j];
        }
        double least = greater(lesser(by_rounding * by_rounding, ceilings[i]), by_noise * by_noise);
        pivots.set<double>(i, pivot.hi > least ? pivot : Doubled<double>{0, 0});
    }
    for (Index i = 0; stop == size && i < size; i++) {  // at the end, only what I became is left
        for (Index j = i + 1; j < size; j++) work.set<double>(i * size + j, {0, 0});
    }
    return DONE;
}
