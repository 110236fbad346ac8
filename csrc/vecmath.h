/* Vector exp and log, and wide numbers: a mantissa with an exponent that cannot run out. */

#define MINUS_INFINITY (-(double)INFINITY)
#define LN2 0x1.62e42fefa39efp-1
#define LN2_HIGH 0x1.62e42feep-1 /* short enough for its multiples to be exact */
#define LN2_LOW 0x1.a39ef35793c76p-33
#define LOG2_E 0x1.71547652b82fep+0
#define MANTISSA_BITS 0x000fffffffffffffu
#define BITS_OF_ONE 0x3ff0000000000000u
/* Adding this rounds to a whole number and leaves it, biased as an exponent, in the low bits. */
#define EXPONENT_SHIFTER (0x1.8p52 + 1023)

/* mantissa * 2^exponent. Zero has mantissa 0 and exponent -inf. */
typedef struct {
    vec mantissa, exponent;
} wide;

INLINE mask is_forbidden(vec log_value) { return equal(log_value, splat(MINUS_INFINITY)); }

/* Makes a largest log safe to subtract even when it is -inf. */
INLINE vec at_least_finite(vec log_value) { return vmax(log_value, splat(-DBL_MAX)); }

/* power_of_two(n + lift), at no extra cost. */
INLINE vec lifted_power_of_two(vec n, double lift) {
    return from_bits(to_bits(vmax(n, splat(-1023 - lift)) + (EXPONENT_SHIFTER + lift)) << 52);
}

/* 2^n for whole n <= 1023; 0 if n < -1022 or n is NaN. */
INLINE vec power_of_two(vec n) { return lifted_power_of_two(n, 0); }

/* x * 2^(n + lift) for whole n, which may be -inf but not NaN. Far below 1 it may be 0. */
INLINE vec times_power_of_two(vec x, vec n, int lift) {
#ifdef SCALE
    return SCALE(x * ldexp(1, lift), n);
#else
    return x * lifted_power_of_two(n, lift);
#endif
}

/* floor(log2(x)) for positive normal x. */
INLINE vec exponent_of(vec x) {
    return from_bits(to_bits(x) >> 52 | to_bits(splat(0x1.8p52))) - EXPONENT_SHIFTER;
}

/* 2^-exponent_of(x). */
INLINE vec inverse_power_of(vec x) {
    return from_bits(2 * BITS_OF_ONE - (to_bits(x) & ~(uint64_t)MANTISSA_BITS));
}

/* exp(r) for |r| <= log(2) / 2: a Chebyshev fit, good to 1e-15 and exact at 0. */
INLINE vec exp_near_zero(vec r) {
    vec p = fmadd(splat(2.761380686153829e-07), r, splat(2.762511557828763e-06));
    p = fmadd(p, r, splat(2.4801536388690766e-05));
    p = fmadd(p, r, splat(0.00019841208732536384));
    p = fmadd(p, r, splat(0.0013888888905881542));
    p = fmadd(p, r, splat(0.008333333353729397));
    p = fmadd(p, r, splat(0.04166666666665136));
    p = fmadd(p, r, splat(0.1666666666664829));
    p = fmadd(p, r, splat(0.5));
    p = fmadd(p, r, splat(1));
    return fmadd(p, r, splat(1));
}

/* exp(x) for x <= 0, or in sum-product 0 where that is not a normal number. The relative error is
 * about that of rounding x itself. */
INLINE vec vexp(vec x) {
    x = vmax(x, splat(-1023 * LN2));
#ifdef LOOK_UP_BITS
    /* Taking out eighths or sixteenths of a power of two leaves a shorter polynomial to do. */
    static const double powers[16] = {
        0x1.0000000000000p+0, 0x1.0b5586cf9890fp+0, 0x1.172b83c7d517bp+0, 0x1.2387a6e756238p+0,
        0x1.306fe0a31b715p+0, 0x1.3dea64c123422p+0, 0x1.4bfdad5362a27p+0, 0x1.5ab07dd485429p+0,
        0x1.6a09e667f3bcdp+0, 0x1.7a11473eb0187p+0, 0x1.8ace5422aa0dbp+0, 0x1.9c49182a3f090p+0,
        0x1.ae89f995ad3adp+0, 0x1.c199bdd85529cp+0, 0x1.d5818dcfba487p+0, 0x1.ea4afa2a490dap+0};
    static const double fits[2][6] = {{0.0013889588505409305, 0.0083338930298388,
                                       0.0416666666173296, 0.16666666627196713, 0.5000000000000051,
                                       1.0000000000000413},
                                      {0.0013889034377907925, 0.008333449724528357,
                                       0.04166666666495976, 0.16666666665301144, 0.5, 1}};
    const double *fit = fits[LOOK_UP_BITS - 3], shifter = 0x1.8p52 / (1 << LOOK_UP_BITS);
    vec shifted = fmadd(x, splat(LOG2_E), splat(shifter)), n = shifted - shifter;
    vec r = fmadd(n, splat(-LN2), x), p = splat(fit[0]), power = look_up(powers, to_bits(shifted));
    for (int i = 1; i < 6; i++) p = fmadd(p, r, splat(fit[i]));
    p = fmadd(p, r, splat(1));
#ifdef SCALE
    return SCALE(p * power, n);
#else
    return p * from_bits(to_bits(power) + (to_bits(shifted) >> LOOK_UP_BITS << 52));
#endif
#else
    vec shifted = fmadd(x, splat(LOG2_E), splat(EXPONENT_SHIFTER));
    vec r = fmadd(shifted - EXPONENT_SHIFTER, splat(-LN2), x);
    return exp_near_zero(r) * from_bits(to_bits(shifted) << 52);
#endif
}

/* exp(x) for any x <= 0. */
INLINE wide wide_exp(vec x) {
    vec n = at_least_finite(fmadd(x, splat(LOG2_E), splat(-0x1p52 - 1))) + (0x1p52 + 1);
    vec r = fmadd(n, splat(-LN2_LOW), fmadd(n, splat(-LN2_HIGH), x));
    /* Once x is too large to have a fraction, r is only rounding error. */
    vec mantissa = exp_near_zero(vmin(vmax(r, splat(-0.5)), splat(0.5)));
    return (wide){pick(is_forbidden(x), splat(0), mantissa), pick(is_forbidden(x), x, n)};
}

/* x * 2^exponent with its mantissa in [1, 2); x is zero or positive and normal. */
INLINE wide widen(vec x, vec exponent) {
    mask zero = equal(x, splat(0));
    return (wide){pick(zero, x, from_bits((to_bits(x) & MANTISSA_BITS) | BITS_OF_ONE)),
                  pick(zero, splat(MINUS_INFINITY), exponent + exponent_of(x))};
}

INLINE wide wide_times(wide a, wide b) {
    return (wide){a.mantissa * b.mantissa, a.exponent + b.exponent};
}

/* a / 2^exponent as a plain number. */
INLINE vec narrow(wide a, vec exponent) { return a.mantissa * power_of_two(a.exponent - exponent); }

INLINE vec wide_log(wide a) {
    /* log m = 2 atanh((m - 1) / (m + 1)), with m moved to between 1 / sqrt(2) and sqrt(2). */
    a = widen(a.mantissa, a.exponent);
    mask high = less(splat(0x1.6a09e667f3bcdp+0), a.mantissa);
    vec m = pick(high, a.mantissa * 0.5, a.mantissa), n = pick(high, a.exponent + 1, a.exponent);
    vec s = (m - 1) / (m + 1), z = s * s;
    vec p = fmadd(splat(0.14617807153417325), z, splat(0.15331611722055008));
    p = fmadd(p, z, splat(0.1818289243253687));
    p = fmadd(p, z, splat(0.22222211089379496));
    p = fmadd(p, z, splat(0.28571428626253836));
    p = fmadd(p, z, splat(0.3999999999989889));
    p = fmadd(p, z, splat(0.666666666666667));
    return fmadd(n, splat(LN2), fmadd(p, z, splat(2)) * s);
}

/* log(x) for x zero or positive and normal. */
INLINE vec vlog(vec x) { return wide_log((wide){x, splat(0)}); }
