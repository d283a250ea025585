// Vectors of float64 as wide as the instruction set has, and double-double arithmetic.
//
// The loops in the other files are written with these, and so serve every processor. The core is
// compiled with contraction off, so a * b + c is always rounded twice, as the error-free sums need.
// `multiply_add` asks for once.
#pragma once

#include <math.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

// The warning is of how vectors pass between libraries, and none leaves this one.
#pragma GCC diagnostic ignored "-Wpsabi"

#if defined(_WIN32)
#define EXPORT extern "C" __declspec(dllexport)
#else
#define EXPORT extern "C" __attribute__((visibility("default")))
#endif
#define INLINE inline __attribute__((always_inline))

#if defined(__AVX512F__)
#define LANES 8
#elif !defined(LANES)  // the tests set it, to try eight lanes on a processor with fewer
#if defined(__AVX2__)
#define LANES 4
#else
#define LANES 2
#endif
#endif

#if defined(__FMA__) || defined(__aarch64__)
constexpr bool HAS_FMA = true;
#else
constexpr bool HAS_FMA = false;
#endif

using Index = int64_t;
typedef double Vector __attribute__((vector_size(8 * LANES)));
typedef uint64_t Bits __attribute__((vector_size(8 * LANES)));
typedef double Quad __attribute__((vector_size(32)));

// What every exported function returns.
enum Status : Index { DONE, OUT_OF_MEMORY };

// Zeroed memory that starts on a cache line, and is freed at the end of its scope.
template <class T> struct Scratch {
    void *memory;
    T *at;
    explicit Scratch(Index count) : memory(calloc(count * sizeof(T) + 64, 1)) {
        at = (T *)(((uintptr_t)memory + 63) / 64 * 64);
    }
    Scratch(const Scratch &) = delete;
    ~Scratch() { free(memory); }
};

template <class T = Vector> INLINE T load(const void *from) {
    T value;
    memcpy(&value, from, sizeof value);
    return value;
}
template <class T> INLINE void store(void *to, T value) { memcpy(to, &value, sizeof value); }
template <class T = Vector> INLINE T filled(double value) { return value - T{}; }
// Both give their second argument if the first is NaN.
template <class T> INLINE T lesser(T a, T b) { return a < b ? a : b; }
template <class T> INLINE T greater(T a, T b) { return a > b ? a : b; }
constexpr Index round_up(Index count, Index unit) { return (count + unit - 1) / unit * unit; }

// a * b + c, rounded once where the processor can.
INLINE double multiply_add(double a, double b, double c) {
    return HAS_FMA ? __builtin_fma(a, b, c) : a * b + c;
}
INLINE Vector multiply_add(Vector a, Vector b, Vector c) {
#if defined(__clang__)
    if constexpr (HAS_FMA) return __builtin_elementwise_fma(a, b, c);
#endif
    for (int lane = 0; lane < LANES; lane++) c[lane] = multiply_add(a[lane], b[lane], c[lane]);
    return c;
}

INLINE double sum_lanes(Vector v) {
    double total = v[0];
    for (int lane = 1; lane < LANES; lane++) total += v[lane];
    return total;
}

INLINE bool any_nonzero(Vector v) { return sum_lanes(v != 0 ? filled(1) : Vector{}) > 0; }

INLINE void transpose(Quad (&q)[4]) {
    Quad a = __builtin_shufflevector(q[0], q[1], 0, 4, 2, 6);
    Quad b = __builtin_shufflevector(q[0], q[1], 1, 5, 3, 7);
    Quad c = __builtin_shufflevector(q[2], q[3], 0, 4, 2, 6);
    Quad d = __builtin_shufflevector(q[2], q[3], 1, 5, 3, 7);
    q[0] = __builtin_shufflevector(a, c, 0, 1, 4, 5);
    q[1] = __builtin_shufflevector(b, d, 0, 1, 4, 5);
    q[2] = __builtin_shufflevector(a, c, 2, 3, 6, 7);
    q[3] = __builtin_shufflevector(b, d, 2, 3, 6, 7);
}

// The sum of the lanes of each of four vectors.
INLINE Quad sum_lanes(const Vector (&v)[4]) {
    Quad q[4];
    for (int k = 0; k < 4; k++) {
#if LANES == 8
        q[k] = __builtin_shufflevector(v[k], v[k], 0, 1, 2, 3) +
               __builtin_shufflevector(v[k], v[k], 4, 5, 6, 7);
#else
        q[k] = __builtin_shufflevector(v[k], Vector{}, 0, 1, 2, 3);
#endif
    }
    transpose(q);
    return (q[0] + q[1]) + (q[2] + q[3]);
}

// The inner product of two runs of values.
INLINE double dot(const double *a, const double *b, Index count) {
    Vector even{}, odd{};
    Index k = 0;
    for (; k + 2 * LANES <= count; k += 2 * LANES) {
        even = multiply_add(load(a + k), load(b + k), even);
        odd = multiply_add(load(a + k + LANES), load(b + k + LANES), odd);
    }
    double total = sum_lanes(even + odd);
    for (; k < count; k++) total += a[k] * b[k];
    return total;
}

// The step to += factor * from.
INLINE void add_multiple(double *__restrict to, double factor, const double *from, Index count) {
    for (Index k = 0; k < count; k++) to[k] = multiply_add(factor, from[k], to[k]);
}

// A number, or a vector of numbers, as an unevaluated sum: about 32 digits (Dekker, 1971).
template <class T> struct Doubled { T hi, lo; };

// The rounded sum, and its exact error.
template <class T> INLINE Doubled<T> two_sum(T a, T b) {
    T total = a + b, b_part = total - a;
    return {total, (a - (total - b_part)) + (b - b_part)};
}

// The rounded product, and its exact error. Without FMA, each factor is cut into halves.
template <class T> INLINE Doubled<T> two_product(T a, T b) {
    T product = a * b;
    if constexpr (HAS_FMA) return {product, multiply_add(a, b, -product)};
    T a_lifted = a * 134217729.0, a1 = a_lifted - (a_lifted - a), a2 = a - a1;
    T b_lifted = b * 134217729.0, b1 = b_lifted - (b_lifted - b), b2 = b - b1;
    return {product, ((a1 * b1 - product) + a1 * b2 + a2 * b1) + a2 * b2};
}

// The step sum += a * b without error, in four operations. `sum.hi` must start at BIAS times a
// bound on every partial sum. It then stays above that bound, so each change of it is exact, and
// what the change leaves of a * b goes to `sum.lo`. See the extraction of Rump, Ogita and Oishi
// (2008), "Accurate floating-point summation part I".
constexpr double BIAS = 2.01;

INLINE void add_biased(Doubled<Vector> &sum, Vector a, Vector b) {
    Vector next = multiply_add(a, b, sum.hi);
    if constexpr (HAS_FMA) {
        sum.lo += multiply_add(a, b, sum.hi - next);
    } else {
        Doubled<Vector> product = two_product(a, b);
        sum.lo += (product.hi + (sum.hi - next)) + product.lo;
    }
    sum.hi = next;
}

// The number with `hi` the sum rounded to float64.
template <class T> INLINE Doubled<T> normalised(Doubled<T> a) {
    T total = a.hi + a.lo;
    return {total, a.lo - (total - a.hi)};
}

// Neither operator normalises its result, which a long sum needs only now and then.
template <class T> INLINE Doubled<T> operator+(Doubled<T> a, Doubled<T> b) {
    Doubled<T> sum = two_sum(a.hi, b.hi);
    return {sum.hi, a.lo + (sum.lo + b.lo)};
}
template <class T> INLINE Doubled<T> operator*(Doubled<T> a, Doubled<T> b) {
    Doubled<T> product = two_product(a.hi, b.hi);
    return {product.hi, multiply_add(a.hi, b.lo, multiply_add(a.lo, b.hi, product.lo))};
}
INLINE Doubled<double> operator/(Doubled<double> a, Doubled<double> b) {
    double first = a.hi / b.hi;
    Doubled<double> rest = a + b * Doubled<double>{-first, 0};
    return normalised<double>({first, (rest.hi + rest.lo) / b.hi});
}

INLINE Doubled<double> sum_lanes(Doubled<Vector> v) {
    Doubled<double> sum{0, 0};
    for (int lane = 0; lane < LANES; lane++) sum = sum + Doubled<double>{v.hi[lane], v.lo[lane]};
    return two_sum(sum.hi, sum.lo);
}

// An array of double-double numbers, as Python holds one: the high parts, then the low parts.
struct DoubledArray {
    double *hi, *lo;
    DoubledArray(double *both, Index size) : hi(both), lo(both + size) {}
    DoubledArray(double *high, double *low) : hi(high), lo(low) {}

    template <class T = double> INLINE Doubled<T> get(Index at) const {
        return {load<T>(hi + at), load<T>(lo + at)};
    }
    template <class T> INLINE void set(Index at, Doubled<T> value) const {
        store(hi + at, value.hi);
        store(lo + at, value.lo);
    }
    template <class T> INLINE void add(Index at, Doubled<T> value) const {
        set(at, normalised(get<T>(at) + value));
    }
    // The cheaper step for a term that has no more digits than float64.
    template <class T> INLINE void add(Index at, T value) const {
        Doubled<T> sum = two_sum(load<T>(hi + at), value);
        set<T>(at, {sum.hi, load<T>(lo + at) + sum.lo});
    }
};

// The sum of a[i + k] * b[j + k] over `count` values of k, rounded to double-double at each step.
inline Doubled<double> inner(DoubledArray a, Index i, DoubledArray b, Index j, Index count) {
    auto product = [&](Index k) { return a.get<Vector>(i + k) * b.get<Vector>(j + k); };
    Doubled<Vector> even{}, odd{};
    Index k = 0;
    for (; k + 2 * LANES <= count; k += 2 * LANES) {
        even = normalised(even + product(k));
        odd = normalised(odd + product(k + LANES));
    }
    Doubled<double> sum = sum_lanes(even + odd);
    for (; k < count; k++) sum = normalised(sum + a.get(i + k) * b.get(j + k));
    return two_sum(sum.hi, sum.lo);
}
