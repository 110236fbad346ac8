/* The max-plus (Viterbi) kernel: forward over a block's runs, then back. */

static void load_max_plus(run *r, const vec *logs) {
    copy_row(shape_of(r), r->work->carried, logs);
    set_all_lanes(r, r->work->start, r->chain->log_start);
}

static bool advance_max_plus(run *r, const void *output) {
    (void)output;
    fill_scores_and_peaks(r, r->work->scores);
    if (r->tapes_pointers) {
        WITH_SHAPE(r, s, false, pointing_steps(s, r))
    } else {
        WITH_SHAPE(r, s, false, max_plus_steps(s, r))
    }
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
    for (size_t i = 0; i < p->n_runs; i++) {
        p->runs[i].tapes_pointers = path.states && !best_scores && suits_pointers(&p->runs[i]);
        sweep_forward(&p->runs[i], &steps, NULL, enter_of(p, i),
                      i + 1 < p->n_runs ? p->inner_enter : next_enter);
    }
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
