/* Outputs that are logs. They are taken from the logs of their factors, so that underflow forbids
 * no state. */

/* False if out of range. */
INLINE bool find_gains(shape s, const run *r, const hmmseg_backward_output *output) {
    const scratch work = *r->work;
    const double *predicted = predicted_plane(r);
    double on_log = output->log_posterior_weight, on_posterior = output->posterior_weight;
    double on_score = on_log + output->log_density_weight;
    vec lowest = splat(1);
    EACH_ITEM_VECTOR(r, i)
        EACH_STATE(s, k) {
            size_t at = k * PITCH + i;
            vec gain = on_posterior != 0 ? on_posterior * load(work.posterior + at) : splat(0);
            if (on_score != 0) gain += on_score * (load(work.scores + at) - load(work.peaks + i));
            if (on_log != 0 && s.is_wide) {
                gain += on_log * wide_log(context_weight(r, work.beta, at));
            } else if (on_log != 0) {
                vec before = load(predicted + at), after = load(work.beta + at);
                lowest = vmin(lowest,
                              pick(equal(vmin(before, after), splat(0)), lowest, before * after));
                gain += on_log * vlog(before * after);
            }
            store(work.outgoing + at, gain);
        }
    return !any(less(lowest, splat(LEAST_TRUSTED)));
}

/* False if out of range. */
static bool write_gains(const run *r, const hmmseg_backward_output *output) {
    const scratch *work = r->work;
    if (output->log_posterior_weight != 0 || output->log_density_weight != 0) {
        /* A score far from 0 would drown the other terms, so the best is taken out first. */
        if (!r->is_wide) fill_scores(r, work->scores);
        if (r->is_wide || r->has_gaps) {
            subtract_best_possible(r, work->beta);
            memset(work->peaks, 0, TILE * sizeof *work->peaks);
        } else {
            WITH_STATES(r, s, false, false, find_peaks(s, r, work->scores))
        }
    }
    if (r->is_wide) find_gains((shape){r->n_states, false, false, true}, r, output);
    else if (!find_gains((shape){r->n_states, false, false, false}, r, output)) return false;
    write_table(r, work->outgoing, output->gains);
    return true;
}

static void write_log_of(const run *r, const double *plane, double *table) {
    for (size_t k = 0; k < r->n_states; k++)
        EACH_ITEM_VECTOR(r, i)
            store(r->work->outgoing + k * PITCH + i, wide_log(load_wide(r, plane, k * PITCH + i)));
    write_table(r, r->work->outgoing, table);
}

/* On the scaled route, tells whether each onward weight that the tile has or makes is exact. */
static bool onward_is_in_range(const run *r) {
    const scratch *work = r->work;
    const double *densities = factor_plane(r);
    vec lowest = splat(1);
    for (size_t k = 0; k < r->n_states; k++)
        EACH_ITEM_VECTOR(r, i) {
            size_t at = k * PITCH + i;
            vec beta = load(work->beta + at), onward = load(work->onward + at);
            vec made = pick(equal(beta, splat(0)), lowest, beta * load(densities + at));
            lowest = vmin(lowest, pick(is_forbidden(load(work->scores + at)), lowest, made));
            lowest = vmin(lowest, pick(equal(onward, splat(0)), lowest, onward));
        }
    return !any(less(lowest, splat(LEAST_TRUSTED)));
}

/* After find_posterior. False if out of range. */
static bool write_logs(const run *r, const hmmseg_backward_output *output) {
    const scratch *work = r->work;
    if (!r->is_wide) {
        fill_scores(r, work->scores);
        if (!onward_is_in_range(r)) return false;
        subtract_best_possible(r, work->beta);
    }
    EACH_ITEM_VECTOR(r, i) {
        vec top = splat(-DBL_MAX), top_posterior = splat(DBL_MIN);
        for (size_t at = i; at < plane_size(r); at += PITCH) {
            vec log = wide_log(context_weight(r, work->beta, at)) + load(work->scores + at);
            store(work->outgoing + at, log);
            top = vmax(top, log);
            top_posterior = vmax(top_posterior, load(work->posterior + at));
        }
        vec log_top_posterior = vlog(top_posterior);
        for (size_t at = i; at < plane_size(r); at += PITCH)
            store(work->outgoing + at, (load(work->outgoing + at) - top) + log_top_posterior);
    }
    write_table(r, work->outgoing, output->log_posterior);
    write_table(r, work->scores, output->log_density);
    write_log_of(r, work->beta, output->log_beta);
    write_log_of(r, work->onward, output->log_onward);
    return true;
}
