/* Vectors of doubles, for the instruction set named by ISA (an hmmseg_isa, as a number).
 *
 * This is the only file that knows instruction sets. It defines WIDTH, the doubles per vector,
 * only if this compiler can build for ISA. With no ISA it just offers cpu_supports(). */
#ifndef HMMSEG_SIMD_H
#define HMMSEG_SIMD_H

#include <float.h>
#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "compiler.h"
#include "hmmseg.h"

#if HAS_VECTORS && defined(__x86_64__)
#define HAS_X86 1
#include <cpuid.h>
#include <immintrin.h>
#else
#define HAS_X86 0
#endif

#if HAS_VECTORS && defined(__aarch64__)
#define HAS_NEON 1
#include <arm_neon.h>
#else
#define HAS_NEON 0
#endif

#ifndef ISA

static inline bool cpu_supports(hmmseg_isa isa) {
    if (isa <= HMMSEG_BASELINE) return true;
#if HAS_X86
    unsigned a, b, c, d, saved_state;
    if (!__get_cpuid(1, &a, &b, &c, &d) || !(c & bit_OSXSAVE) || !(c & bit_FMA)) return false;
    __asm__("xgetbv" : "=a"(saved_state), "=d"(d) : "c"(0));
    if (!__get_cpuid_count(7, 0, &a, &b, &c, &d)) return false;
    unsigned registers = isa == HMMSEG_AVX2 ? 0x06 : 0xe6;
    unsigned features = isa == HMMSEG_AVX2 ? bit_AVX2 : bit_AVX512F | bit_AVX512DQ;
    return (saved_state & registers) == registers && (b & features) == features;
#else
    return false;
#endif
}

#elif ISA == 0
#define WIDTH 1
#define ISA_NAME "scalar"
#elif ISA == 1 && (HAS_X86 || HAS_NEON)
#define WIDTH 2
#define ISA_NAME "baseline"
#define X86(operation) _mm_##operation##_pd
#elif ISA == 2 && HAS_X86
#define WIDTH 4
#define ISA_NAME "avx2"
#define TARGET "avx2,fma"
#define X86(operation) _mm256_##operation##_pd
#define LOOK_UP_BITS 3
#elif ISA == 3 && HAS_X86
#define WIDTH 8
#define ISA_NAME "avx512"
#define TARGET "avx512f,avx512dq,fma"
#define X86(operation) _mm512_##operation##_pd
#define SCALE _mm512_scalef_pd /* x * 2^floor(n) */
#define LOOK_UP_BITS 4
#endif

#ifdef WIDTH

/* Functions from here to END_TARGET may use the instruction set. */
#define PRAGMA(text) _Pragma(#text)
#if defined(TARGET) && defined(__clang__)
#define BEGIN_TARGET(names) \
    PRAGMA(clang attribute push(__attribute__((target(names))), apply_to = function))
#define END_TARGET PRAGMA(clang attribute pop)
BEGIN_TARGET(TARGET)
#elif defined(TARGET)
#define BEGIN_TARGET(names) PRAGMA(GCC push_options) PRAGMA(GCC target(names))
#define END_TARGET PRAGMA(GCC pop_options)
BEGIN_TARGET(TARGET)
#else
#define END_TARGET
#endif

#define REGISTERS (WIDTH == 8 || HAS_NEON ? 32 : 16)

#if WIDTH == 1
typedef double vec;
typedef uint64_t vec_bits;
INLINE vec load(const double *from) { return *from; }
INLINE void store(double *to, vec v) { *to = v; }
INLINE vec_bits to_bits(vec v) {
    vec_bits bits;
    memcpy(&bits, &v, sizeof v);
    return bits;
}
INLINE vec from_bits(vec_bits bits) {
    vec v;
    memcpy(&v, &bits, sizeof v);
    return v;
}
#define ELEMENT(v, i) ((&(v))[i])
#else
typedef double vec __attribute__((vector_size(8 * WIDTH)));
typedef double unaligned_vec __attribute__((vector_size(8 * WIDTH), aligned(8)));
typedef uint64_t vec_bits __attribute__((vector_size(8 * WIDTH)));
INLINE vec load(const double *from) { return *(const unaligned_vec *)from; }
INLINE void store(double *to, vec v) { *(unaligned_vec *)to = v; }
INLINE vec_bits to_bits(vec v) { return (vec_bits)v; }
INLINE vec from_bits(vec_bits bits) { return (vec)bits; }
#define ELEMENT(v, i) ((v)[i])
#endif

/* Comparisons are false on NaN; vmax and vmin return their second argument if the first is NaN.
 * fmadd may or may not round its product, so scores that define a path must not use it. */
#if WIDTH == 1
typedef bool mask;
INLINE vec splat(double x) { return x; }
INLINE mask less(vec a, vec b) { return a < b; }
INLINE mask equal(vec a, vec b) { return a == b; }
INLINE vec pick(mask m, vec a, vec b) { return m ? a : b; }
INLINE bool any(mask m) { return m; }
INLINE vec vmax(vec a, vec b) { return a > b ? a : b; }
INLINE vec vmin(vec a, vec b) { return a < b ? a : b; }
INLINE vec fmadd(vec a, vec b, vec c) { return a * b + c; }
INLINE double total(vec v) { return v; }
#elif HAS_NEON
typedef uint64x2_t mask;
INLINE vec splat(double x) { return vdupq_n_f64(x); }
INLINE mask less(vec a, vec b) { return vcltq_f64(a, b); }
INLINE mask equal(vec a, vec b) { return vceqq_f64(a, b); }
INLINE vec pick(mask m, vec a, vec b) { return vbslq_f64(m, a, b); }
INLINE bool any(mask m) { return vmaxvq_u32(vreinterpretq_u32_u64(m)) != 0; }
INLINE vec vmax(vec a, vec b) { return vmaxnmq_f64(a, b); }
INLINE vec vmin(vec a, vec b) { return vminnmq_f64(a, b); }
INLINE vec fmadd(vec a, vec b, vec c) { return vfmaq_f64(c, a, b); }
INLINE double total(vec v) { return vaddvq_f64(v); }
#else
INLINE vec splat(double x) { return X86(set1)(x); }
INLINE vec vmax(vec a, vec b) { return X86(max)(a, b); }
INLINE vec vmin(vec a, vec b) { return X86(min)(a, b); }
#if WIDTH == 2
typedef __m128d mask;
INLINE mask less(vec a, vec b) { return _mm_cmplt_pd(a, b); }
INLINE mask equal(vec a, vec b) { return _mm_cmpeq_pd(a, b); }
INLINE vec pick(mask m, vec a, vec b) { return _mm_or_pd(_mm_and_pd(m, a), _mm_andnot_pd(m, b)); }
INLINE bool any(mask m) { return _mm_movemask_pd(m) != 0; }
INLINE vec fmadd(vec a, vec b, vec c) { return a * b + c; }
INLINE double total(vec v) { return v[0] + v[1]; }
#elif WIDTH == 4
typedef __m256d mask;
INLINE mask less(vec a, vec b) { return _mm256_cmp_pd(a, b, _CMP_LT_OQ); }
INLINE mask equal(vec a, vec b) { return _mm256_cmp_pd(a, b, _CMP_EQ_OQ); }
INLINE vec pick(mask m, vec a, vec b) { return _mm256_blendv_pd(b, a, m); }
INLINE bool any(mask m) { return _mm256_movemask_pd(m) != 0; }
INLINE vec fmadd(vec a, vec b, vec c) { return _mm256_fmadd_pd(a, b, c); }
INLINE double total(vec v) {
    __m128d halves = _mm256_castpd256_pd128(v) + _mm256_extractf128_pd(v, 1);
    return halves[0] + halves[1];
}
#else
typedef __mmask8 mask;
INLINE mask less(vec a, vec b) { return _mm512_cmp_pd_mask(a, b, _CMP_LT_OQ); }
INLINE mask equal(vec a, vec b) { return _mm512_cmp_pd_mask(a, b, _CMP_EQ_OQ); }
INLINE vec pick(mask m, vec a, vec b) { return _mm512_mask_blend_pd(m, b, a); }
INLINE bool any(mask m) { return m != 0; }
INLINE vec fmadd(vec a, vec b, vec c) { return _mm512_fmadd_pd(a, b, c); }
INLINE double total(vec v) {
    return ((v[0] + v[4]) + (v[2] + v[6])) + ((v[1] + v[5]) + (v[3] + v[7]));
}
#endif
#endif

INLINE double largest_element(vec v) {
#if WIDTH == 8
    return _mm512_reduce_max_pd(v);
#else
    double largest = ELEMENT(v, 0);
    for (int i = 1; i < WIDTH; i++) largest = ELEMENT(v, i) > largest ? ELEMENT(v, i) : largest;
    return largest;
#endif
}

/* Stops the compiler from folding a value into the instructions that use it. */
#if HAS_X86 && WIDTH > 1
#define KEEP_IN_REGISTER(v) __asm__("" : "+v"(v))
#else
#define KEEP_IN_REGISTER(v) (void)(v)
#endif

/* a + b, for use beside vmax. On AMD's AVX-512 cores the two would compete for the same units. */
INLINE vec add_for_max(vec a, vec b) {
#if WIDTH == 8
    vec one = splat(1);
    KEEP_IN_REGISTER(one);
    return fmadd(a, one, b);
#else
    return a + b;
#endif
}

INLINE void transpose(vec square[WIDTH]) {
#if WIDTH == 1
    (void)square;
#elif WIDTH == 2
    vec a = square[0], b = square[1];
    square[0] = (vec){a[0], b[0]}, square[1] = (vec){a[1], b[1]};
#else
    vec mixed[WIDTH];
    for (int i = 0; i < WIDTH; i += 2) {
        mixed[i] = X86(unpacklo)(square[i], square[i + 1]);
        mixed[i + 1] = X86(unpackhi)(square[i], square[i + 1]);
    }
#if WIDTH == 4
    for (int i = 0; i < 2; i++) {
        square[i] = _mm256_permute2f128_pd(mixed[i], mixed[i + 2], 0x20);
        square[i + 2] = _mm256_permute2f128_pd(mixed[i], mixed[i + 2], 0x31);
    }
#else
    for (int i = 0; i < 2; i++) {
        vec a = _mm512_shuffle_f64x2(mixed[i], mixed[i + 2], 0x88);
        vec b = _mm512_shuffle_f64x2(mixed[i], mixed[i + 2], 0xdd);
        vec c = _mm512_shuffle_f64x2(mixed[i + 4], mixed[i + 6], 0x88);
        vec d = _mm512_shuffle_f64x2(mixed[i + 4], mixed[i + 6], 0xdd);
        square[i] = _mm512_shuffle_f64x2(a, c, 0x88);
        square[i + 2] = _mm512_shuffle_f64x2(b, d, 0x88);
        square[i + 4] = _mm512_shuffle_f64x2(a, c, 0xdd);
        square[i + 6] = _mm512_shuffle_f64x2(b, d, 0xdd);
    }
#endif
#endif
}

#if WIDTH >= 4
INLINE __m256d load_halves(const double *low, const double *high) {
    return _mm256_insertf128_pd(_mm256_castpd128_pd256(_mm_loadu_pd(low)), _mm_loadu_pd(high), 1);
}
#endif

/* Element i of pair[j] becomes rows[i][at + j]. */
INLINE void gather_pairs(const double *const *rows, size_t at, vec pair[2]) {
#if WIDTH == 1
    pair[0] = rows[0][at], pair[1] = rows[0][at + 1];
#elif WIDTH == 2
    pair[0] = load(rows[0] + at), pair[1] = load(rows[1] + at);
    transpose(pair);
#else
    vec mixed[2];
    for (int i = 0; i < 2; i++) {
        __m256d low = load_halves(rows[i] + at, rows[i + 2] + at);
#if WIDTH == 4
        mixed[i] = low;
#else
        __m256d high = load_halves(rows[i + 4] + at, rows[i + 6] + at);
        mixed[i] = _mm512_insertf64x4(_mm512_castpd256_pd512(low), high, 1);
#endif
    }
    pair[0] = X86(unpacklo)(mixed[0], mixed[1]), pair[1] = X86(unpackhi)(mixed[0], mixed[1]);
#endif
}

#ifdef LOOK_UP_BITS
/* The lowest LOOK_UP_BITS of `bits` pick an entry of 16. Three bits pick among the even ones. */
INLINE vec look_up(const double *table, vec_bits bits) {
#if WIDTH == 8
    return _mm512_permutex2var_pd(load(table), (__m512i)bits, load(table + 8));
#else
    uint32_t words[32];
    memcpy(words, table, sizeof words);
    typedef uint32_t halves __attribute__((vector_size(32)));
    halves low = {words[0],  words[4],  words[8],  words[12],
                  words[16], words[20], words[24], words[28]};
    halves high = {words[1],  words[5],  words[9],  words[13],
                   words[17], words[21], words[25], words[29]};
    return (vec)_mm256_blend_epi32(
        _mm256_permutevar8x32_epi32((__m256i)low, (__m256i)bits),
        _mm256_permutevar8x32_epi32((__m256i)high, (__m256i)(bits << 32)), 0xaa);
#endif
}
#endif

/* Stores whole numbers as integers of 1 or 4 bytes. */
INLINE void store_whole(void *to, size_t bytes, vec v) {
#if WIDTH == 8
    __m512i wide = _mm512_cvttpd_epi64(v);
    if (bytes == 1) _mm_storel_epi64(to, _mm512_cvtepi64_epi8(wide));
    else _mm256_storeu_si256(to, _mm512_cvttpd_epi32(v));
#else
    for (int i = 0; i < WIDTH; i++) {
        if (bytes == 1) ((int8_t *)to)[i] = (int8_t)(int32_t)ELEMENT(v, i);
        else ((int32_t *)to)[i] = (int32_t)ELEMENT(v, i);
    }
#endif
}

/* Stores to an aligned address, past the caches if it can. The kernel must end with end_streams. */
INLINE void stream(double *to, vec v) {
#if HAS_X86 && WIDTH > 1
    X86(stream)(to, v);
#else
    store(to, v);
#endif
}

INLINE void end_streams(void) {
#if HAS_X86
    _mm_sfence();
#endif
}

/* The address need not exist. */
INLINE void prefetch(uintptr_t address) {
#if HAS_VECTORS
    __builtin_prefetch((const void *)address, 0, 2);
#else
    (void)address;
#endif
}

/* Subnormal results are very slow on x86, and the kernels allow for their loss. A kernel turns
 * them off on entry and puts the caller's mode back before it returns. */
#if HAS_X86
INLINE unsigned flush_subnormals(void) {
    unsigned mode = _mm_getcsr();
    _mm_setcsr(mode | _MM_FLUSH_ZERO_ON);
    return mode;
}
INLINE void restore_float_mode(unsigned mode) { _mm_setcsr(mode); }
#else
INLINE unsigned flush_subnormals(void) { return 0; }
INLINE void restore_float_mode(unsigned mode) { (void)mode; }
#endif

#endif /* WIDTH */
#endif
