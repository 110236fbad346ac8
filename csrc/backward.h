/* The backward recursion, which hands each tile to the outputs as it goes.
 *
 * It carries beta, the weights from all after an item, and the onward weights that beta was made
 * from, which include the next observation. The onward weights are its boundary. */

INLINE void end_sequences(shape s, const run *r, gauges *g, size_t step, vec *beta, vec *onward) {
    EACH_VECTOR(s, u) {
        mask closing = closing_lanes(s, r, step, u);
        g->scale[u] = pick(closing, splat(1), g->scale[u]);
        EACH_STATE(s, k) {
            size_t at = k * VECTORS(s) + u, exponent = row_size(s) + at;
            beta[at] = pick(closing, splat(1), beta[at]);
            onward[at] = pick(closing, splat(0), onward[at]);
            if (!s.is_wide) continue;
            beta[exponent] = pick(closing, splat(0), beta[exponent]);
            onward[exponent] = pick(closing, splat(MINUS_INFINITY), onward[exponent]);
        }
    }
}

/* Then the steps find the posterior while beta is at hand, and leave no plane of it. */
INLINE bool smooths_at_once(const run *r) { return r->lanes > 1 && !r->is_wide && r->tapes_filter; }

INLINE bool wants_onward(const hmmseg_backward_output *output) {
    return output && (output->move_counts || output->log_onward);
}

/* False if out of range, as are all here that return a bool. */
INLINE bool backward_steps(shape s, run *r, const hmmseg_backward_output *output) {
    bool keeps_onward = wants_onward(output),
         smooths = s.has_lanes && !s.is_wide && smooths_at_once(r);
    vec lowest = splat(1);
    vec few_beta[4 * FEW_STATES], few_onward[4 * FEW_STATES];
    const scratch work = *r->work;
    vec *beta = s.is_few ? few_beta : work.carried, *onward = s.is_few ? few_onward : work.weighted;
    const double *factors = factor_plane(r), *filter = predicted_plane(r);
    gauges g = r->gauges;
    if (s.is_few) copy_row(s, beta, work.carried), copy_row(s, onward, work.weighted);
    reset_range(&g);
    for (size_t step = r->steps; step-- > 0;) {
        if (work.step_closes[step]) end_sequences(s, r, &g, step, beta, onward);
        if (!smooths) record_row(s, work.beta, step, beta);
        else if (output)
            lowest = vmin(lowest, smooth_items(s, &work, filter, NULL, step * LANES,
                                               (const double *)beta, LANES, keeps_onward));
        if (keeps_onward) record_row(s, work.onward, step, onward);
        sum_step(s, r, &g, BACKWARD, factors, step, beta, onward);
    }
    if (s.is_few) copy_row(s, work.carried, beta), copy_row(s, work.weighted, onward);
    r->gauges = g;
    return sums_are_in_range(r, lowest) && stayed_in_range(r, r->safe_tiles[r->tile]);
}

static bool load_backward(run *r, const vec *logs, size_t n_tiles) {
    shape s = shape_of(r);
    gauges *g = &r->gauges;
    row_from_logs(r, logs, r->work->weighted);
    reset_range(g);
    EACH_VECTOR(s, u) {
        g->scale[u] = splat(1);
        g->peak[u] = splat(0);
        EACH_STATE(s, k) g->peak[u] = vmax(g->peak[u], r->work->weighted[k * VECTORS(s) + u]);
    }
    note_inputs(s, g, r->work->weighted);
    if (r->is_varying) select_moves(r, smaller(n_tiles * steps_per_tile(r), r->stretch));
    move(s, r, g, BACKWARD, r->work->weighted, r->work->carried);
    return stayed_in_range(r, true);
}

static bool write_outputs(run *r, const hmmseg_backward_output *output) {
    pad_plane(r, r->work->beta);
    if (wants_onward(output)) pad_plane(r, r->work->onward);
    bool wants_posterior = output->posterior || output->mode.states || output->confidence ||
                           output->move_counts || output->emission_statistics ||
                           output->log_posterior || output->posterior_weight != 0 || r->is_floored;
    if (wants_posterior && !smooths_at_once(r) &&
        !find_posterior(r, r->work->beta, output->move_counts != NULL))
        return false;
    if (r->is_floored) remove_floor(r);
    if (output->log_posterior && !write_logs(r, output)) return false;
    if (output->posterior) write_table(r, r->work->posterior, output->posterior);
    if (output->mode.states) write_modes(r, output->mode);
    if (output->confidence) write_confidence(r, output->chosen, output->confidence);
    if (output->move_counts || output->emission_statistics) add_statistics(r, output);
    return !output->gains || write_gains(r, output);
}

/* Whether a weight near the end of the range has underflowed depends on where its pass began.
 * Dropping those that no move can make count lets two passes meet. */
static void drop_negligible(const run *r, vec *logs) {
    for (size_t at = 0; at < row_size(shape_of(r)); at++)
        logs[at] = pick(less(logs[at], splat(-780 * LN2)), splat(MINUS_INFINITY), logs[at]);
}

/* Goes back from `logs` over the first `n_tiles`, and leaves the result in work->boundary. */
static bool pass_backward(run *r, const vec *logs, size_t n_tiles,
                          const hmmseg_backward_output *output) {
    r->table = output ? output->posterior : NULL;
    r->reads_back = !r->tapes_densities || (output && output->emission_statistics);
    if (!load_backward(r, logs, n_tiles)) return false;
    for (size_t tile = n_tiles; tile-- > 0;) {
        seek_tile(r, tile);
        if (r->is_wide) fill_scores(r, factor_plane(r));
        else if (!r->tapes_densities) fill_densities(r, factor_plane(r));
        WITH_ROUTE(r, s, if (!backward_steps(s, r, output)) return false)
        if (output && !write_outputs(r, output)) return false;
    }
    logs_from_row(r, r->work->weighted, r->work->boundary);
    if (!r->is_wide && (r->is_floored || !r->may_fade) && !(output && output->log_onward))
        drop_negligible(r, r->work->boundary);
    return true;
}

/* Sums cannot be repaired afterwards, so each lane's boundary is found first, by a short pass over
 * the start of the next stretch. The data there forget backward about as fast as they did forward.
 * After NEVER_MET the outputs are void, but a call with `is_retry` starts from better boundaries.
 */
static outcome run_backward(run *r, const hmmseg_backward_output *output, bool is_retry,
                            const double *leave, double *previous_leave) {
    vec *guess = r->work->guess, *boundary = r->work->boundary;
    if (r->lanes == 1) {
        guess = boundary;
        set_lane(r, guess, 0, leave);
    } else if (!is_retry) {
        size_t warm_up = smaller(r->n_tiles, r->tiles_to_meet + r->tiles_to_meet / 2 + 1);
        set_all_lanes(r, guess, NULL);
        if (!pass_backward(r, guess, warm_up, NULL)) return OUT_OF_RANGE;
        pass_along(r, BACKWARD, boundary, leave, guess);
    }
    if (!pass_backward(r, guess, r->n_tiles, output)) return OUT_OF_RANGE;
    get_lane(r, boundary, 0, previous_leave);
    if (r->lanes == 1) return DONE;

    pass_along(r, BACKWARD, boundary, leave, boundary);
    if (count_unmet_lanes(r, boundary, guess, SUM_TOLERANCE) == 0) return DONE;
    memcpy(guess, boundary, 2 * r->n_states * sizeof(vec));
    return NEVER_MET;
}
