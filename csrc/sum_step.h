/* The sum-product step, the same in both directions: weigh by the densities, then move.
 *
 * The scaled route keeps plain numbers near 1 with powers of two. Underflow then costs each entry
 * an absolute error near 2^-1022, which is harmless while all that comes out of a move stays far
 * above that. If it does not, the run is redone on the wide route, unless it has a floor. */

#define LEAST_TRUSTED 0x1p-900
#define LEAST_LOADED 0x1p-1000 /* stands for any smaller weight but 0 in a boundary */
#define SUM_TOLERANCE 1e-12    /* between the logs of two rows that have met */

INLINE void reset_range(gauges *g) {
    g->lowest_output = g->lowest_nonzero_input = g->lowest_peak = splat(1);
}

/* An exact zero may be trusted too, provided that no product can have underflowed into it. */
INLINE bool stayed_in_range(const run *r, bool safe_densities) {
    const gauges *g = &r->gauges;
    if (r->is_wide || !any(less(g->lowest_output, splat(LEAST_TRUSTED)))) return true;
    return r->has_gaps && r->chain->safe_moves && safe_densities &&
           !any(less(g->lowest_nonzero_input, splat(SAFE_FACTOR))) &&
           !any(equal(g->lowest_peak, splat(0)));
}

INLINE void note_inputs(shape s, gauges *g, const vec *row) {
    vec lowest = splat(1);
    for (size_t at = 0; at < row_size(s); at++)
        lowest = vmin(lowest, pick(equal(row[at], splat(0)), splat(1), row[at]));
    g->lowest_nonzero_input = vmin(g->lowest_nonzero_input, lowest);
}

INLINE void weigh_scaled(shape s, const run *r, gauges *g, const vec *in, const double *densities,
                         size_t step, vec *out) {
    vec peak[2] = {splat(0), splat(0)};
    EACH_STATE(s, k)
        EACH_VECTOR(s, u) {
            size_t at = k * VECTORS(s) + u;
            out[at] = in[at] * (load_step(s, densities + k * PITCH, step, u) * g->scale[u]);
            peak[u] = k ? vmax(peak[u], out[at]) : out[at];
        }
    EACH_VECTOR(s, u) {
        g->offset[u] += load_step(s, r->work->peaks, step, u);
        g->shift[u] -= exponent_of(g->scale[u]);
        g->peak[u] = peak[u];
        g->scale[u] = inverse_power_of(peak[u]);
    }
    if (r->has_gaps) {
        note_inputs(s, g, in);
        EACH_VECTOR(s, u) g->lowest_peak = vmin(g->lowest_peak, peak[u]);
    }
}

INLINE void weigh_wide(shape s, run *r, gauges *g, int direction, const vec *in,
                       const double *scores, size_t step, vec *out) {
    EACH_VECTOR(s, u) {
        vec best = best_reachable(s, in + row_size(s), scores, step, u);
        if (direction == FORWARD && any(is_forbidden(best))) note_impossible(r, step, u, best);
        vec top = splat(MINUS_INFINITY);
        EACH_STATE(s, k) {
            size_t at = k * VECTORS(s) + u;
            vec score =
                vmin(load_step(s, scores + k * PITCH, step, u) - at_least_finite(best), splat(0));
            wide weighted = wide_times(get_wide(s, in, at), wide_exp(score));
            put_wide(s, out, at, weighted);
            top = vmax(top, weighted.exponent);
        }
        EACH_STATE(s, k) out[row_size(s) + k * VECTORS(s) + u] -= at_least_finite(top);
        g->offset[u] += best;
        g->shift[u] += top;
    }
}

INLINE void move(shape s, const run *r, gauges *g, int direction, const vec *in, vec *out) {
    if (s.is_wide) {
        if (!s.is_few && r->is_varying)
            step_chain_wide(s, r, true, r->chain->moves[direction], in, out);
        else step_chain_wide(s, r, false, r->chain->moves[direction], in, out);
        return;
    }
    step_chain(s, HMMSEG_SUM_PRODUCT, r, direction, in, g->peak, out);
    vec lowest = vmin(g->peak[0], g->peak[VECTORS(s) - 1]) * (r->is_floored ? FLOOR : SAFE_FACTOR);
    if (r->is_floored) {
        vec floor[2] = {g->peak[0] * r->floor, g->peak[VECTORS(s) - 1] * r->floor};
        EACH_STATE(s, k)
            EACH_VECTOR(s, u) out[k * VECTORS(s) + u] += floor[u];
    } else if (r->may_fade) {
        lowest = out[0];
        for (size_t at = 1; at < row_size(s); at++) lowest = vmin(lowest, out[at]);
    }
    g->lowest_output = vmin(g->lowest_output, lowest);
}

/* `factors` is a plane of densities, or on the wide route of scores. */
INLINE void sum_step(shape s, run *r, gauges *g, int direction, const double *factors, size_t step,
                     vec *carried, vec *weighted) {
    /* Weights do not grow, so a check now and then and at each end covers the steps between. */
    bool is_last = direction == FORWARD ? step + 1 == r->steps : step == 0;
    bool rescales = !r->is_steady || step % 4 == 0 || is_last || looks_for_leaders(s, r) ||
                    r->work->step_closes[step - (direction == BACKWARD)];
    prefetch_share(s, r, step);
    if (!s.is_wide && !rescales) {
        EACH_STATE(s, k)
            EACH_VECTOR(s, u)
                weighted[k * VECTORS(s) + u] =
                    carried[k * VECTORS(s) + u] * load_step(s, factors + k * PITCH, step, u);
        EACH_VECTOR(s, u) g->offset[u] += load_step(s, r->work->peaks, step, u);
    } else if (s.is_wide) {
        weigh_wide(s, r, g, direction, carried, factors, step, weighted);
    } else {
        weigh_scaled(s, r, g, carried, factors, step, weighted);
    }
    select_step(s, r, direction, step);
    move(s, r, g, direction, weighted, carried);
}

/* As WITH_SHAPE, on the run's own route. */
#define WITH_ROUTE(r, s, statement)        \
    if ((r)->is_wide) {                    \
        WITH_SHAPE(r, s, true, statement)  \
    } else {                               \
        WITH_SHAPE(r, s, false, statement) \
    }

/* ---- Between rows and their logs ---- */

INLINE vec log_total(shape s, const vec *row, size_t u) {
    vec top = splat(s.is_wide ? MINUS_INFINITY : 0), sum = splat(0);
    if (s.is_wide)
        EACH_STATE(s, k) top = vmax(top, get_wide(s, row, k * VECTORS(s) + u).exponent);
    EACH_STATE(s, k) {
        size_t at = k * VECTORS(s) + u;
        sum += s.is_wide ? narrow(get_wide(s, row, at), top) : row[at];
    }
    return wide_log((wide){sum, top});
}

/* Logs are at most 0 and may be the same memory as the row. */
static void row_from_logs(const run *r, const vec *logs, vec *row) {
    shape s = shape_of(r);
    for (size_t at = 0; at < row_size(s); at++) {
        vec log = vmin(logs[at], splat(0));
        if (s.is_wide) put_wide(s, row, at, wide_exp(log));
        else row[at] = pick(is_forbidden(log), splat(0), vmax(vexp(log), splat(LEAST_LOADED)));
    }
}

/* The logs of the row divided by its sum. */
static void logs_from_row(const run *r, const vec *row, vec *logs) {
    shape s = shape_of(r);
    EACH_VECTOR(s, u) {
        vec level = at_least_finite(log_total(s, row, u));
        EACH_STATE(s, k) {
            size_t at = k * VECTORS(s) + u;
            logs[at] =
                wide_log(s.is_wide ? get_wide(s, row, at) : (wide){row[at], splat(0)}) - level;
        }
    }
}
