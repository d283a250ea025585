// Coordinate descent for the lasso and the elastic net, within bounds.
//
// Columns have unit length, and g = X'(y - X w). Each step minimises the objective in one
// coordinate: w_j <- clip(soft(w_j + g_j, l1_j) / (1 + l2_j), lower_j, upper_j). See Friedman,
// Hastie and Tibshirani (2010), "Regularization paths for generalized linear models via coordinate
// descent".
//
// A coordinate is free if it is neither zero nor at a bound. Between sweeps, a Cholesky factor of
// the free coordinates gives exact steps, since coordinate steps crawl when columns are nearly
// equal.

#include "tiles.hpp"

namespace {

constexpr double DOUBTFUL_PIVOT = 1e-5;
constexpr double LEAST_CURVATURE = 5e-14;  // below this, a combination of unit columns is rounding

struct Coordinates {
    Index size;
    double *w;
    const double *l1, *l2, *lower, *upper;

    bool is_free(Index j) const { return w[j] != 0 && lower[j] < w[j] && w[j] < upper[j]; }
    double clipped(Index j, double value) const {
        return lesser(upper[j], greater(lower[j], value));
    }
    double best(Index j, double gradient) const {
        double value = w[j] + gradient;
        return clipped(j, fabs(value) > l1[j] ? (value - copysign(l1[j], value)) / (1 + l2[j]) : 0);
    }
};

struct Descent : Coordinates {
    const double *gram;
    double *gradient;
    double *factor;    // lower triangular, with `size` entries in a row
    int64_t *members;  // the coordinate of each of its rows
    Index count;       // of its rows
    double *step, *slopes, *cosines, *sines;

    double *row(Index place) const { return factor + place * size; }

    // The distance of coordinate j from its optimality condition.
    double violation(Index j) const {
        double slope = gradient[j] - l2[j] * w[j], worst = 0;
        if (!isfinite(slope)) return INFINITY;
        if (w[j] < upper[j]) worst = greater(worst, slope - (w[j] >= 0 ? l1[j] : -l1[j]));
        if (w[j] > lower[j]) worst = greater(worst, -slope - (w[j] <= 0 ? l1[j] : -l1[j]));
        return worst;
    }

    void move(Index j, double value) {
        add_multiple(gradient, w[j] - value, gram + j * size, size);
        w[j] = value;
    }

    // The largest change in one sweep. A fixed coordinate moves only if it is more than `entry`
    // from its condition, so that rounding cannot admit a twin.
    double sweep(double entry) {
        double largest = 0;
        for (Index j = 0; j < size; j++) {
            if (!is_free(j) && !(violation(j) > entry)) continue;
            double value = best(j, gradient[j]);
            largest = greater(fabs(value - w[j]), largest);
            if (value != w[j]) move(j, value);
        }
        return largest;
    }

    void solve_forward(double *values) const {
        for (Index i = 0; i < count; i++)
            values[i] = (values[i] - dot(row(i), values, i)) / row(i)[i];
    }

    void solve_backward(double *values) const {
        for (Index i = count - 1; i >= 0; i--)
            add_multiple(values, -(values[i] /= row(i)[i]), row(i), i);
    }

    // A step that takes the fixed coordinates out of the factor, by Givens rotations.
    void drop_fixed() {
        for (Index place = count - 1; place >= 0; place--) {
            if (is_free(members[place])) continue;
            count--;
            for (Index i = place; i < count; i++) {
                const double *from = row(i + 1);
                double *to = row(i), carried = from[place];
                members[i] = members[i + 1];
                memcpy(to, from, 8 * place);
                for (Index k = place; k < i; k++) {
                    to[k] = cosines[k] * carried + sines[k] * from[k + 1];
                    carried = cosines[k] * from[k + 1] - sines[k] * carried;
                }
                to[i] = hypot(carried, from[i + 1]);
                cosines[i] = carried / to[i];
                sines[i] = from[i + 1] / to[i];
            }
        }
    }

    // Whether the first members took the whole `step`. It stops where one meets zero or a bound.
    bool advance(Index terms) {
        double length = 1, end = 0;
        Index blocked = -1;
        for (Index k = 0; k < terms; k++) {
            Index j = members[k];
            double lowest = w[j] > 0 ? greater(lower[j], 0.0) : lower[j];
            double highest = w[j] < 0 ? lesser(upper[j], 0.0) : upper[j];
            double goal = w[j] + length * step[k];
            if (goal < lowest || goal > highest) {
                end = goal < lowest ? lowest : highest;
                length = (end - w[j]) / step[k];
                blocked = k;
            }
        }
        for (Index k = 0; k < terms; k++) {
            Index j = members[k];
            move(j, k == blocked ? end : clipped(j, w[j] + length * step[k]));
        }
        return blocked < 0;
    }

    void find_slopes(Index terms, double *to) const {
        for (Index k = 0; k < terms; k++) {
            Index j = members[k];
            to[k] = gradient[j] - l2[j] * w[j] - copysign(l1[j], w[j]);
        }
    }

    // Whether coordinate j joined the factor. If the members explain it, `step` has the weights
    // with which they and j cancel.
    bool extend(Index j) {
        double *added = row(count);
        members[count] = j;
        for (Index k = 0; k < count; k++) added[k] = gram[j * size + members[k]];
        solve_forward(added);
        double pivot = 1 + l2[j] - dot(added, added, count);
        if (pivot < DOUBTFUL_PIVOT) {
            memcpy(step, added, 8 * count);
            solve_backward(step);
            step[count] = -1;
            if (pivot <= LEAST_CURVATURE * dot(step, step, count + 1)) return false;
        }
        added[count++] = sqrt(pivot);
        return true;
    }

    // A step that makes the members span the free coordinates. Along a dependency the fit stays and
    // the penalty is linear, so going downhill there zeroes one of its coordinates. That keeps the
    // factor regular when there are more terms than rows.
    void follow_support(double tolerance, bool *inside) {
        drop_fixed();
        memset(inside, 0, size);
        for (Index place = 0; place < count; place++) inside[members[place]] = true;
        for (Index j = 0; j < size; j++) {
            while (count < size && is_free(j) && !inside[j] && !extend(j)) {
                Index terms = count + 1;
                find_slopes(terms, slopes);
                double slope = dot(step, slopes, terms);
                double length = slope / (LEAST_CURVATURE * dot(step, step, terms));
                for (Index k = 0; k < terms; k++) step[k] *= length;
                if (fabs(slope) <= tolerance / 2 || advance(terms)) break;
                drop_fixed();
            }
        }
    }

    // Whether a step reached the minimum over the free coordinates, before any met an end.
    bool jump() {
        find_slopes(count, step);
        solve_forward(step);
        solve_backward(step);
        return advance(count);
    }
};

}  // namespace

// One round of descent on a Gram matrix, which moves `w` in place. `box` has the lower bounds and
// then the upper. `factor`, `members` and `count` are kept from round to round. `worst` gets the
// largest distance from an optimality condition.
EXPORT Status descend_on_gram(Index size, const double *gram, const double *products,
                              const double *l1, const double *l2, const double *box,
                              double tolerance, double *w, double *factor, int64_t *members,
                              int64_t *count, double *worst) {
    Scratch<double> work(5 * size);
    Scratch<bool> inside(size);
    if (!work.memory || !inside.memory) return OUT_OF_MEMORY;
    double *at = work.at;
    Descent descent{{size, w, l1, l2, box, box + size},
                    gram,
                    at,
                    factor,
                    members,
                    *count,
                    at + size,
                    at + 2 * size,
                    at + 3 * size,
                    at + 4 * size};
    memcpy(descent.gradient, products, 8 * size);
    for (Index j = 0; j < size; j++) {
        if (w[j] != 0) add_multiple(descent.gradient, -w[j], gram + j * size, size);
    }
    double change = descent.sweep(tolerance / 2), free_count = 0;
    for (Index j = 0; j < size; j++) free_count += descent.is_free(j);
    // The free coordinates are swept for as long as extending the factor would take, and no longer.
    double sweeps = (pow(free_count, 3) - pow((double)*count, 3)) / (6 * size * free_count + 1);
    for (; sweeps >= 1 && change > tolerance / 100; sweeps--) change = descent.sweep(1e300);
    for (int turn = 0; turn < 50 && change > tolerance / 100; turn++) {
        descent.follow_support(tolerance, inside.at);
        if (descent.jump()) break;
    }
    *count = descent.count;
    *worst = 0;
    for (Index j = 0; j < size; j++) *worst = greater(descent.violation(j), *worst);
    return DONE;
}

// One sweep over sparse columns, which moves `w` and `residual` in place. Row j of `x` is column j.
// Centring would fill the columns, so it enters through the residual's weighted sum instead.
// `largest` gets the largest change.
EXPORT Status descend_on_residuals(const Matrix *x, const double *weights, const double *centre,
                                   const double *length, const double *l1, const double *l2,
                                   const double *box, double *w, double *residual,
                                   double *largest) {
    const Coordinates coordinates{x->rows, w, l1, l2, box, box + x->rows};
    double total = dot(weights, residual, x->sparse), weight = 0;
    for (Index i = 0; i < x->sparse; i++) weight += weights[i];
    *largest = 0;
    for (Index j = 0; j < x->rows; j++) {
        double product = 0;
        for (Index k = x->starts[j]; k < x->starts[j + 1]; k++) {
            product += x->values[k] * weights[x->columns[k]] * residual[x->columns[k]];
        }
        double value = coordinates.best(j, (product - centre[j] * total) / length[j]);
        if (value == w[j]) continue;
        *largest = greater(fabs(value - w[j]), *largest);
        double change = (value - w[j]) / length[j];
        w[j] = value;
        for (Index k = x->starts[j]; k < x->starts[j + 1]; k++)
            residual[x->columns[k]] -= change * x->values[k];
        total -= change * weight * centre[j];
    }
    return DONE;
}
