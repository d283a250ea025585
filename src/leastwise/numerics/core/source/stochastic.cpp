// The update rules of gradient descent, and an epoch of them over shuffled rows.

#include "losses.hpp"

enum Rule : Index { PLAIN, MOMENTUM, ADAM };

// A descent's coefficients w, its running averages m and v, and its schedule, as in descent.py.
struct Stepper {
    Index rule, size;
    double *w, *m, *v;
    Index steps;
    double rate, decay, hold, momentum, guard;
};

// One step down the gradient g. With b the momentum, and t the step's number from 1:
//
//     plain      w <- w - rate g
//     momentum   m <- b m + g,  w <- w - rate m                              (Polyak, 1964)
//     adam       m <- b m + (1 - b) g,  v <- 0.999 v + 0.001 g^2,            (Kingma and Ba, 2015)
//                w <- w - rate m / (1 - b^t) / (sqrt(v / (1 - 0.999^t)) + guard)
EXPORT Status take_step(Stepper *stepper, const double *__restrict g) {
    const Stepper s = *stepper;
    double *__restrict w = s.w, *__restrict m = s.m, *__restrict v = s.v;
    const double rate = s.rate / (1 + s.decay * greater(s.steps - s.hold, 0.0)), b = s.momentum;
    const double t = ++stepper->steps;
    if (s.rule == PLAIN) {
        for (Index j = 0; j < s.size; j++) w[j] -= rate * g[j];
    } else if (s.rule == MOMENTUM) {
        for (Index j = 0; j < s.size; j++) w[j] -= rate * (m[j] = b * m[j] + g[j]);
    } else {
        const double unbiased_rate = rate / (1 - pow(b, t)), seen = 1 - pow(0.999, t);
        for (Index j = 0; j < s.size; j++) {
            m[j] = b * m[j] + (1 - b) * g[j];
            v[j] = 0.999 * v[j] + 0.001 * g[j] * g[j];
            w[j] -= unbiased_rate * m[j] / (sqrt(v[j] / seen) + s.guard);
        }
    }
    return DONE;
}

// The derivative of half of one row's deviance with respect to eta.
static double slope_of(Index loss, double eta, double y) {
    if (loss == PROBIT) {  // phi(eta) ((1 - y) / Phi(-eta) - y / Phi(eta)), held past 20
        constexpr double ROOT_HALF = 0.7071067811865476, ROOT_TWO_OVER_PI = 0.7978845608028654;
        double scaled = lesser(20.0, greater(-20.0, eta)) * ROOT_HALF;
        return ROOT_TWO_OVER_PI * exp(-scaled * scaled) *
               ((1 - y) / erfc(scaled) - y / erfc(-scaled));
    }
    if (loss == LOGISTIC) return 1 / (1 + exp(-eta)) - y;
    return (loss == POISSON ? exp(eta) : eta) - y;
}

// Steps on batches of the rows in `order`. Row i of `x` has size - 1 values, and is standardised as
// z = [(x - centre) * unit, intercept]. `ridge` is each coefficient's penalty, for one row.
EXPORT Status run_epoch(Stepper *stepper, Index loss, const double *x, const double *y,
                        const double *weights, const int64_t *order, Index count, Index batch,
                        const double *centre, const double *unit, double intercept,
                        const double *ridge) {
    constexpr Index AHEAD = 8;  // shuffled rows miss the cache, so each is asked for this early
    const Index size = stepper->size, terms = size - 1;
    Scratch<double> scratch(2 * size);
    if (!scratch.memory) return OUT_OF_MEMORY;
    double *__restrict z = scratch.at, *__restrict gradient = scratch.at + size;
    const double *w = stepper->w, share = 1.0 / batch;
    z[terms] = intercept;
    for (Index place = 0, held = 0; place < count; place++) {
        const Index row = order[place], later = order[lesser(place + AHEAD, count - 1)];
        __builtin_prefetch(y + later);
        __builtin_prefetch(weights + later);
        for (Index j = 0; j < terms + 7; j += 8)
            __builtin_prefetch(x + later * terms + lesser(j, terms));
        for (Index j = 0; j < terms; j++) z[j] = (x[row * terms + j] - centre[j]) * unit[j];
        add_multiple(gradient, weights[row] * slope_of(loss, dot(z, w, size), y[row]), z, size);
        if (++held < batch && place + 1 < count) continue;
        // A short last batch counts for less, so that every row has the same weight.
        for (Index j = 0; j < size; j++)
            gradient[j] = (gradient[j] + held * ridge[j] * w[j]) * share;
        take_step(stepper, gradient);
        memset(gradient, 0, 8 * size);
        held = 0;
    }
    return DONE;
}
