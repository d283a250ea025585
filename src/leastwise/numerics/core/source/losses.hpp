// Each row's deviance, score and curvature, for the families whose passes are fused.
//
// `Derivatives` in families/family.py defines the three. The C library has no vector forms of exp
// and log, so they are here, each good to about one unit in the last place.
#pragma once

#include "tiles.hpp"

enum Loss : Index { SQUARED, LOGISTIC, POISSON, PROBIT };  // only stochastic.cpp has the last

constexpr double LOG_2_HIGH = 0x1.62e42feep-1, LOG_2_LOW = 0x1.a39ef35793c76p-33;
constexpr double ROUNDER = 0x1.8p52;  // adding it leaves a whole number in the last bits

// exp(x) and exp(x) - 1. With x = k log 2 + r, both follow from 14 terms of the series of exp(r).
struct Exponential {
    Vector value, less_one;
};

INLINE Exponential exponential(Vector x) {
    x = lesser(filled(710), greater(filled(-746), x));
    Vector k = (x * 0x1.71547652b82fep0 + ROUNDER) - ROUNDER;
    Vector r = (x - k * LOG_2_HIGH) - k * LOG_2_LOW;
    Vector even{}, odd{};
    double factorial = 87178291200;
#pragma GCC unroll 6
    for (int n = 14; n > 2; n -= 2) {
        even = multiply_add(even, r * r, filled(1 / factorial));
        odd = multiply_add(odd, r * r, filled(n / factorial));
        factorial /= n * (n - 1);
    }
    Vector series =
        multiply_add(r * r, multiply_add(r, multiply_add(r, even, odd), filled(0.5)), r);
    // 2^k is made of two factors, so that it overflows and vanishes where exp does.
    Vector half = k * 0.5 + ROUNDER, rest = k - (half - ROUNDER) + ROUNDER;
    Vector one = (Vector)(((Bits)half + 1023) << 52), other = (Vector)(((Bits)rest + 1023) << 52);
    Vector value = (1 + series) * one * other;
    return {value, k == 0 ? series : value - 1};
}

// log(x + small) for x > 0. With x = 2^k (1 + f), it is k log 2 + 2 atanh(f / (2 + f)) + small / x.
INLINE Vector logarithm(Vector x, Vector small = Vector{}) {
    constexpr uint64_t ROOT_HALF = 0x3fe6a09e667f3bcd, ONE = 0x3ff0000000000000;
    Vector lifted = x < 0x1p-1000 ? x * 0x1p100 : x;
    Bits exponent = ((Bits)lifted + (ONE - ROOT_HALF)) >> 52;
    Vector k = (Vector)(exponent | (Bits)filled(0x1p52)) - (0x1p52 + 1023);
    k = x < 0x1p-1000 ? k - 100 : k;
    Vector f = (Vector)((Bits)lifted - (exponent << 52) + ONE) - 1;
    Vector s = f / (2 + f), series{};
#pragma GCC unroll 10
    for (int n = 21; n > 1; n -= 2) series = multiply_add(series, s * s, filled(2.0 / n));
    Vector tail = (k * LOG_2_LOW + small / x) - s * (f - s * s * series);
    return k * LOG_2_HIGH + (f + tail) + (x - x);  // the last term passes NaN on
}

INLINE Vector log_one_plus(Vector x) { return logarithm(1 + x, x - ((1 + x) - 1)); }

constexpr double LEAST_ODDS = 3.720075976020836e-44;    // exp(-100)
constexpr double LEAST_MEAN = 1.0611231537463512e-139;  // exp(-320), as in poisson.py

struct Terms {
    Vector deviance, score, curvature;
};

// Past an eta of 100 the score and the curvature are held, so that their ratio stays finite.
INLINE Terms logistic(Vector eta, Vector y, bool with_deviance) {
    Vector odds = exponential(eta > 0 ? -eta : eta).value;  // of the less likely class
    Vector miss = (eta > 0 ? filled(1) : Vector{}) - y;
    Vector log_loss = with_deviance ? log_one_plus(odds) + miss * eta : Vector{};
    if (with_deviance &&
        any_nonzero(y * (1 - y))) {  // a share is compared with its own perfect fit
        log_loss +=
            (y > 0 ? y * logarithm(y) : Vector{}) + (y < 1 ? (1 - y) * logarithm(1 - y) : Vector{});
    }
    odds = greater(filled(LEAST_ODDS), odds);
    Vector likelier = 1 / (1 + odds), rarer = odds * likelier;
    return {2 * log_loss, (eta > 0 ? rarer : -rarer) - miss, rarer * likelier};
}

// The deviance is 2 y (exp(gap) - 1 - gap), for gap = eta - log y, which does not cancel for huge
// counts. Below an eta of -320 the curvature is held.
INLINE Terms poisson(Vector eta, Vector y, bool with_deviance) {
    Vector mean = exponential(eta).value, deviance{};
    if (with_deviance) {
        Vector gap = eta - logarithm(y == 0 ? filled(1) : y);
        deviance = y == 0 ? mean : y * (exponential(gap).less_one - gap);
    }
    mean = greater(filled(LEAST_MEAN), mean);
    return {2 * deviance, y - mean, mean};
}

INLINE Terms terms_of(Index loss, Vector eta, Vector y, bool with_deviance = true) {
    if (loss == LOGISTIC) return logistic(eta, y, with_deviance);
    if (loss == POISSON) return poisson(eta, y, with_deviance);
    return {(y - eta) * (y - eta), y - eta, filled(1)};
}

// A loss at eta = anchor + offset + (x - shift) @ coef. The sparse columns have no shift.
struct Point {
    Index loss, with_deviance;  // the deviance costs more than the other terms together
    double anchor;
    const double *coef, *offset;
};

// The weighted deviance of a tile's rows, where `eta` has the product of its dense columns.
// `y` becomes each row's score, and `curvature` is filled.
inline double evaluate(Tile &tile, const Point &point, double *eta, const double *weights,
                       double *y, double *curvature) {
    tile.add_sparse_product(point.coef, eta);
    for (Index i = 0; i < tile.height; i++) eta[i] += point.anchor;
    for (Index i = 0; point.offset && i < tile.count; i++) eta[i] += point.offset[tile.rows[i]];
    for (Index i = tile.count; i < tile.height; i++) eta[i] = eta[tile.count - 1];
    Vector deviance{};
    for (Index i = 0, each = 1 + tile.lines * LANES / (2 * TILE); i < tile.height; i += LANES) {
        tile.fetch(each);
        Terms terms = terms_of(point.loss, load(eta + i), load(y + i), point.with_deviance);
        deviance += terms.deviance * load(weights + i);
        store(y + i, terms.score);
        store(curvature + i, terms.curvature);
    }
    return sum_lanes(deviance);
}
