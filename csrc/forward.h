/* The forward recursion. It carries the predicted weights: those before each observation. */

INLINE vec log_likelihood_so_far(shape s, const gauges *g, const vec *carried, size_t u) {
    return g->offset[u] + fmadd(g->shift[u], splat(LN2), log_total(s, carried, u));
}

INLINE void close_sequences(shape s, const run *r, gauges *g, size_t step, vec *carried) {
    EACH_VECTOR(s, u) {
        mask closing = closing_lanes(s, r, step, u);
        if (!any(closing)) continue;
        store_step(s, r->work->closed, step, u, log_likelihood_so_far(s, g, carried, u));
        g->scale[u] = pick(closing, splat(1), g->scale[u]);
        g->offset[u] = pick(closing, splat(0), g->offset[u]);
        g->shift[u] = pick(closing, splat(0), g->shift[u]);
    }
    restart_lanes(s, r, step, carried);
}

INLINE void forward_steps(shape s, run *r, double *record) {
    vec few_carried[4 * FEW_STATES], few_weighted[4 * FEW_STATES];
    vec *carried = s.is_few ? few_carried : r->work->carried;
    vec *weighted = s.is_few ? few_weighted : r->work->weighted;
    const double *factors = factor_plane(r);
    const bool *step_closes = r->work->step_closes;
    bool tapes_filter = !s.is_wide && r->tapes_filter;
    gauges g = r->gauges;
    if (s.is_few) copy_row(s, carried, r->work->carried);
    reset_range(&g);
    for (size_t step = 0, end = r->steps; step < end; step++) {
        if (record && !tapes_filter) record_row(s, record, step, carried);
        sum_step(s, r, &g, FORWARD, factors, step, carried, weighted);
        if (record && tapes_filter) record_row(s, record, step, weighted);
        if (step_closes[step]) close_sequences(s, r, &g, step, carried);
    }
    /* Each tile answers for its own growth alone, so that a repair can replace it. */
    EACH_VECTOR(s, u) {
        store(r->open_parts + r->tile * LANES + u * WIDTH,
              log_likelihood_so_far(s, &g, carried, u));
        g.offset[u] = -at_least_finite(log_total(s, carried, u));
        g.shift[u] = splat(0);
    }
    if (s.is_few) copy_row(s, r->work->carried, carried);
    r->gauges = g;
}

static void load_forward(run *r, const vec *logs) {
    row_from_logs(r, logs, r->work->carried);
    set_all_lanes(r, r->work->start, r->chain->log_start);
    row_from_logs(r, r->work->start, r->work->start);
    for (size_t u = 0; u < 2; u++) {
        r->gauges.scale[u] = splat(1);
        r->gauges.offset[u] = r->gauges.shift[u] = splat(0);
    }
}

/* Large scores of both signs could cancel, and round the effect of a raised floor away. */
static bool has_high_peaks(const run *r) {
    vec highest = splat(0);
    EACH_ITEM_VECTOR(r, i) highest = vmax(highest, load(r->work->peaks + i));
    return any(less(splat(1e4), highest));
}

static bool advance_forward(run *r, const void *untyped_output) {
    const hmmseg_forward_output *output = untyped_output;
    double *record = r->tape || output->filter ? predicted_plane(r) : NULL;
    if (r->is_wide) fill_scores(r, factor_plane(r));
    else fill_densities(r, factor_plane(r));
    if (r->block->route == HMMSEG_RAISED && has_high_peaks(r)) return false;
    WITH_ROUTE(r, s, forward_steps(s, r, record))
    if (!stayed_in_range(r, r->safe_densities)) return false;
    r->safe_tiles[r->tile] = r->safe_densities;

    for (size_t m = 0; m < r->n_marks; m++)
        output->log_likelihoods[r->work->marks[m].sequence] =
            r->work->closed[r->work->marks[m].item];
    if (record) pad_plane(r, record);
    if (output->filter) {
        if (!find_posterior(r, NULL, false)) return false;
        write_table(r, r->work->posterior, output->filter);
    }
    return true;
}

static void save_forward(run *r, vec *logs) { logs_from_row(r, r->work->carried, logs); }

/* Turns to the wide route, if the block allows it. */
static bool widen_run(run *r) { return r->is_wide = r->block->route == HMMSEG_EXACT; }

/* False if doubtful. */
static bool run_forward(run *r, const hmmseg_forward_output *output, const double *enter,
                        double *next_enter) {
    const recursion steps = {load_forward, advance_forward, save_forward, SUM_TOLERANCE};
    while (!sweep_forward(r, &steps, output, enter, next_enter))
        if (!widen_run(r)) return false;
    return true;
}

/* Adds to each sequence what the tiles gathered for it before the tile in which it closed. */
static void add_open_parts(const run *r, double *log_likelihoods) {
    const hmmseg_block *block = r->block;
    size_t sequence = 0, steps = steps_per_tile(r);
    for (size_t lane = 0; lane < r->lanes; lane++) {
        size_t first = r->first + lane * r->stretch;
        for (size_t tile = 0; tile < r->n_tiles;) {
            size_t end = first + smaller((tile + 1) * steps, r->stretch);
            while (sequence < block->n_stops && (size_t)block->stops[sequence] < end) sequence++;
            size_t stop = sequence < block->n_stops ? (size_t)block->stops[sequence] : SIZE_MAX;
            size_t closing_tile =
                stop > first + r->stretch ? r->n_tiles : (stop - first - 1) / steps;
            double sum = 0;
            for (; tile < closing_tile; tile++) sum += r->open_parts[tile * LANES + lane];
            log_likelihoods[sequence] += sum;
            tile += stop == first + smaller((tile + 1) * steps, r->stretch);
            sequence += closing_tile < r->n_tiles;
        }
    }
}
