/* The max-plus (Viterbi) kernel. Going forward it keeps scores but no pointers; going back it works
 * out the one predecessor that matters. */

/* Subtracting and adding this rounds a score that is at most 0 to a multiple of 2^-36. */
#define GRID_SHIFTER 0x1p16

/* Adds the step's rounded scores to `in`, and takes out the best sum, which it returns. */
INLINE vec add_scores(shape s, run *r, bool all_reachable, const vec *in, const double *scores,
                      size_t step, vec *out) {
    vec best[2], top[2];
    EACH_VECTOR(s, u) {
        best[u] = all_reachable ? load_step(s, r->work->peaks, step, u)
                                : best_reachable(s, in, scores, step, u);
        if (any(is_forbidden(best[u]))) note_impossible(r, step, u, best[u]);
        best[u] = at_least_finite(best[u]);
        top[u] = splat(-DBL_MAX);
    }
    EACH_STATE(s, k)
        EACH_VECTOR(s, u) {
            size_t at = k * VECTORS(s) + u;
            vec score = load_step(s, scores + k * PITCH, step, u) - best[u];
            if (!all_reachable) score = vmin(score, splat(0));
            out[at] = in[at] + ((score - GRID_SHIFTER) + GRID_SHIFTER);
            top[u] = vmax(top[u], out[at]);
        }
    EACH_STATE(s, k)
        EACH_VECTOR(s, u) out[k * VECTORS(s) + u] -= top[u];
    return vmin(top[0], top[VECTORS(s) - 1]);
}

/* Whether a step leaves no state unreachable, unless it leaves them all so. */
static bool keeps_all_reachable(const run *r) {
    if (!r->has_gaps) return true;
    if (r->is_varying || r->n_marks || !r->chain->enters_all) return false;
    vec lowest = splat(0);
    for (size_t at = 0; at < row_size(shape_of(r)); at++)
        lowest = vmin(lowest, r->work->carried[at]);
    EACH_ITEM_VECTOR(r, i) {
        vec least = splat(0);
        for (size_t at = i; at < plane_size(r); at += PITCH)
            least = vmin(least, load(r->work->scores + at));
        lowest = vmin(lowest, least);
    }
    return !any(less(lowest, splat(-1e290))); /* so that no sum overflows either */
}

INLINE void max_plus_steps(shape s, run *r) {
    vec few_carried[2 * FEW_STATES], few_weighted[2 * FEW_STATES];
    const vec best[2] = {splat(0), splat(0)};
    const scratch work = *r->work;
    vec *carried = s.is_few ? few_carried : work.carried;
    vec *weighted = s.is_few ? few_weighted : work.weighted;
    double *record = r->tape ? best_score_plane(r) : NULL;
    if (s.is_few) copy_row(s, carried, work.carried);
    vec lowest = splat(r->lowest_score);
    bool all_reachable = false, stays_so = keeps_all_reachable(r);
    for (size_t step = 0, end = r->steps; step < end; step++) {
        prefetch_share(s, r, step);
        vec top = all_reachable ? add_scores(s, r, true, carried, work.scores, step, weighted)
                                : add_scores(s, r, false, carried, work.scores, step, weighted);
        lowest = vmin(lowest, top);
        if (record) record_row(s, record, step, weighted);
        select_step(s, r, FORWARD, step);
        step_chain(s, HMMSEG_MAX_PLUS, r, FORWARD, weighted, best, carried);
        if (work.step_closes[step]) restart_lanes(s, r, step, carried);
        all_reachable = stays_so && !work.step_closes[step];
    }
    if (s.is_few) copy_row(s, work.carried, carried);
    r->lowest_score = -largest_element(-lowest);
}

static void load_max_plus(run *r, const vec *logs) {
    copy_row(shape_of(r), r->work->carried, logs);
    set_all_lanes(r, r->work->start, r->chain->log_start);
}

static bool advance_max_plus(run *r, const void *output) {
    (void)output;
    fill_scores_and_peaks(r, r->work->scores);
    WITH_SHAPE(r, s, false, max_plus_steps(s, r))
    return true;
}

static void save_max_plus(run *r, vec *logs) {
    vec *row = r->work->carried;
    /* States that cannot be reached stay so, because they decide how scores are rounded. */
    for (size_t at = 0; r->block->route == HMMSEG_FLOORED && at < row_size(shape_of(r)); at++)
        row[at] = pick(is_forbidden(row[at]), row[at], vmax(row[at], splat(SCORE_FLOOR)));
    copy_row(shape_of(r), logs, row);
}

OUTLINE int64_t run_max_plus(plan *p, double *next_enter, double *previous_leave, hmmseg_path path,
                             double *best_scores, size_t n_best) {
    const recursion steps = {load_max_plus, advance_max_plus, save_max_plus, 0};
    const hmmseg_block *block = p->runs[0].block;
    size_t n_states = p->runs[0].n_states;
    for (size_t i = 0; i < p->n_runs; i++)
        sweep_forward(&p->runs[i], &steps, NULL, enter_of(p, i),
                      i + 1 < p->n_runs ? p->inner_enter : next_enter);
    if (!path.states || first_impossible(p) != HMMSEG_POSSIBLE) return first_impossible(p);

    for (run *r = p->runs; best_scores && r < p->runs + p->n_runs; r++)
        for (size_t tile = (r->stretch - smaller(n_best, r->stretch)) / steps_per_tile(r);
             tile < r->n_tiles; tile++) {
            seek_tile(r, tile);
            write_table(r, best_score_plane(r), best_scores);
        }
    size_t state = block->leave ? 0 : n_states;
    for (size_t k = 1; block->leave && k < n_states; k++)
        if (block->leave[k] > block->leave[state]) state = k;
    for (size_t i = p->n_runs; i-- > 0;) {
        size_t first = backtrack(&p->runs[i], state, path);
        if (block->route == HMMSEG_FLOORED && path_meets_floor(&p->runs[i], state))
            return HMMSEG_DOUBTFUL;
        state = first;
    }
    for (size_t k = 0; k < n_states; k++) previous_leave[k] = k == state ? 0 : MINUS_INFINITY;
    return HMMSEG_POSSIBLE;
}

static int64_t max_plus(const hmmseg_chain *chain, const hmmseg_block *block, void *work,
                        double *next_enter, double *previous_leave, hmmseg_path path,
                        double *best_scores, size_t n_best) {
    volatile int64_t status = HMMSEG_STOPPED;
    plan p;
    arena memory = arena_over(work);
    make_plan(&p, &memory, path.states ? HMMSEG_VITERBI : HMMSEG_FORWARD, chain, block);
    if (!setjmp(p.work.watch.way_out))
        status = run_max_plus(&p, next_enter, previous_leave, path, best_scores, n_best);
    release(&memory);
    return status;
}
