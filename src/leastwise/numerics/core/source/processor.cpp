// The widest vectors that this processor and its operating system support.

#include "vectors.hpp"

#if defined(__x86_64__)
#include <cpuid.h>
#endif

// 2 for AVX-512, 1 for AVX2 with FMA, and otherwise 0. The bits are those of Intel's manual, and
// cover all that the x86-64-v4 and x86-64-v3 levels may use.
EXPORT Index widest_instructions() {
#if defined(__x86_64__)
    unsigned a, b, c, d, basic, extended, structured, saved;
    auto has = [](unsigned flags, unsigned wanted) { return (flags & wanted) == wanted; };
    if (!__get_cpuid(1, &a, &b, &basic, &d) || !__get_cpuid(0x80000001, &a, &b, &extended, &d) ||
        !__get_cpuid_count(7, 0, &a, &structured, &c, &d)) {
        return 0;
    }
    // FMA, MOVBE, OSXSAVE, AVX and F16C; LZCNT; BMI1, AVX2 and BMI2.
    if (!has(basic, 0x38401000) || !has(extended, 0x20) || !has(structured, 0x128)) return 0;
    __asm__("xgetbv" : "=a"(saved), "=d"(d) : "c"(0));  // the registers that the system saves
    if (!has(saved, 0x6)) return 0;
    return has(saved, 0xe0) && has(structured, 0xd0030000) ? 2 : 1;  // F, DQ, CD, BW and VL
#else
    return 0;
#endif
}
