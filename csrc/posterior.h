/* State probabilities of a tile from its forward and backward planes, and what is read off them. */

/* The floor at one item adds at most FLOOR * 4 K^3 to the sum of its weights. While no sum is
 * under the first of these, all the floors together have a share that is under the second. */
#define LEAST_FLOORED_SUM 0x1p-200
#define FLOORS_SHARE 0x1p-400

/* Where the current tile's planes are. On the scaled route the tape holds the predicted weights (or
 * with tapes_filter their product with the densities) and perhaps the densities; on the wide route
 * it holds the two parts of the predicted weights. */
INLINE double *predicted_plane(const run *r) {
    return r->tape ? r->tape + r->tile * taped_per_tile(r) : r->work->recorded;
}

INLINE double *factor_plane(const run *r) {
    return r->tapes_densities && !r->is_wide ? predicted_plane(r) + plane_size(r) : r->work->scores;
}

/* The posterior of LANES items from `first`, whose `beta` is [K][pitch]. Also leaves posterior /
 * beta in work->outgoing, if `for_counts`. Returns the least sum of weights. */
INLINE vec smooth_items(shape s, const scratch *work, const double *predicted,
                        const double *densities, size_t first, const double *beta, size_t pitch,
                        bool for_counts) {
    vec sum[2] = {splat(0), splat(0)};
    EACH_STATE(s, k)
        EACH_VECTOR(s, u) {
            size_t at = k * PITCH + first + u * WIDTH;
            vec alpha = load(predicted + at) * (densities ? load(densities + at) : splat(1));
            sum[u] =
                beta ? fmadd(alpha, load(beta + k * pitch + u * WIDTH), sum[u]) : sum[u] + alpha;
        }
    vec lowest = vmin(sum[0], sum[1]);
    EACH_VECTOR(s, u) sum[u] = 1 / sum[u];
    EACH_STATE(s, k)
        EACH_VECTOR(s, u) {
            size_t at = k * PITCH + first + u * WIDTH;
            vec alpha =
                load(predicted + at) * (densities ? load(densities + at) : splat(1)) * sum[u];
            if (for_counts) store(work->outgoing + at, alpha);
            store(work->posterior + at,
                  vmin(beta ? alpha * load(beta + k * pitch + u * WIDTH) : alpha, splat(1)));
        }
    return lowest;
}

INLINE bool sums_are_in_range(const run *r, vec lowest) {
    return !any(less(lowest, splat(r->is_floored ? LEAST_FLOORED_SUM : LEAST_TRUSTED)));
}

INLINE bool find_posterior_scaled(shape s, const run *r, const double *beta, bool for_counts) {
    const scratch work = *r->work;
    const double *predicted = predicted_plane(r),
                 *densities = r->tapes_filter ? NULL : factor_plane(r);
    vec lowest = splat(1);
    for (size_t i = 0, end = r->padded; i < end; i += LANES)
        lowest = vmin(lowest, smooth_items(s, &work, predicted, densities, i,
                                           beta ? beta + i : NULL, PITCH, for_counts));
    return sums_are_in_range(r, lowest);
}

/* A state that only the floor supports may well be impossible. */
static void remove_floor(const run *r) {
    for (double *row = r->work->posterior, *end = row + plane_size(r); row < end; row += PITCH)
        EACH_ITEM_VECTOR(r, i) {
            vec share = load(row + i);
            store(row + i, pick(less(share, splat(FLOORS_SHARE)), splat(0), share));
        }
}

/* A state's weight from all but the item's own observation. */
INLINE wide context_weight(const run *r, const double *beta, size_t at) {
    wide predicted = load_wide(r, predicted_plane(r), at);
    if (!r->is_wide) predicted = widen(predicted.mantissa, predicted.exponent);
    return beta ? wide_times(predicted, load_wide(r, beta, at)) : predicted;
}

/* Takes from each of work->scores the best among its item's possible states. */
static void subtract_best_possible(const run *r, const double *beta) {
    double *scores = r->work->scores;
    EACH_ITEM_VECTOR(r, i) {
        vec best = splat(-DBL_MAX);
        for (size_t at = i; at < plane_size(r); at += PITCH) {
            mask impossible = equal(context_weight(r, beta, at).mantissa, splat(0));
            best = vmax(best, pick(impossible, best, load(scores + at)));
        }
        for (size_t at = i; at < plane_size(r); at += PITCH)
            store(scores + at, vmin(load(scores + at) - best, splat(0)));
    }
}

static void find_posterior_wide(const run *r, const double *beta) {
    double *posterior = r->work->posterior, *exponents = r->work->outgoing;
    subtract_best_possible(r, beta);
    EACH_ITEM_VECTOR(r, i) {
        vec top = splat(MINUS_INFINITY), sum = splat(DBL_MIN); /* never 0, even if impossible */
        for (size_t at = i; at < plane_size(r); at += PITCH) {
            wide weight =
                wide_times(context_weight(r, beta, at), wide_exp(load(r->work->scores + at)));
            store(posterior + at, weight.mantissa);
            store(exponents + at, weight.exponent);
            top = vmax(top, weight.exponent);
        }
        for (size_t at = i; at < plane_size(r); at += PITCH) {
            vec weight = narrow((wide){load(posterior + at), load(exponents + at)}, top);
            store(posterior + at, weight);
            sum += weight;
        }
        for (size_t at = i; at < plane_size(r); at += PITCH)
            store(posterior + at, load(posterior + at) / sum);
    }
}

/* Fills work->posterior, or with no `beta` the filter. False if out of range. */
static bool find_posterior(const run *r, const double *beta, bool for_counts) {
    if (r->is_wide) {
        find_posterior_wide(r, beta);
        return true;
    }
    if (!beta) WITH_STATES(r, s, true, false, return find_posterior_scaled(s, r, NULL, false))
    WITH_STATES(r, s, true, false, return find_posterior_scaled(s, r, beta, for_counts))
}

INLINE void find_modes(shape s, const run *r, double *modes) {
    const double *posterior = r->work->posterior;
    EACH_ITEM_VECTOR(r, i) {
        vec best = splat(0), mode = splat(0);
        EACH_STATE(s, k) best = vmax(best, load(posterior + k * PITCH + i));
        for (size_t k = s.n_states; k-- > 0;)
            mode =
                pick(less(load(posterior + k * PITCH + i), best - 1e-12), mode, splat((double)k));
        store(modes + i, mode);
    }
}

static void write_modes(const run *r, hmmseg_path path) {
    WITH_STATES(r, s, true, false, find_modes(s, r, r->work->closed))
    write_path(r, r->work->closed, path);
}

static void write_confidence(const run *r, hmmseg_path chosen, double *confidence) {
    for (size_t i = 0; i < r->count; i++) {
        size_t at = r->base + r->offsets[i];
        size_t state = chosen.state_bytes == 1 ? ((const uint8_t *)chosen.states)[at]
                                               : ((const uint32_t *)chosen.states)[at];
        confidence[at] = state < r->n_states ? r->work->posterior[state * PITCH + i] : 0;
    }
}
