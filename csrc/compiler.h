/* What only some compilers offer. */
#ifndef HMMSEG_COMPILER_H
#define HMMSEG_COMPILER_H

#include <stdint.h>

#if defined(__GNUC__) || defined(__clang__)
#ifdef HMMSEG_QUICK_BUILD /* the same code, slower to run and much quicker to compile */
#define INLINE static inline
#else
#define INLINE static inline __attribute__((always_inline))
#endif
#define OUTLINE static __attribute__((noinline))
#define HAS_VECTORS 1
#else
#define INLINE static inline
#define OUTLINE static
#define HAS_VECTORS 0
#endif

#if HAS_VECTORS
#define count_bits(bits) ((uint32_t)__builtin_popcountll(bits))
#define lowest_bit(bits) ((uint32_t)__builtin_ctzll(bits))
#else
INLINE uint32_t count_bits(uint64_t bits) {
    uint32_t count = 0;
    for (; bits; bits &= bits - 1) count++;
    return count;
}
INLINE uint32_t lowest_bit(uint64_t bits) { return count_bits(~bits & (bits - 1)); }
#endif

#endif
