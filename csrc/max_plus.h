/* The max-plus (Viterbi) kernel. Going forward it keeps scores but no pointers; going back it works
 * out the one predecessor that matters. */

/* Subtracting and adding this rounds a score that is at most 0 to a multiple of 2^-36. */
#define GRID_SHIFTER 0x1p16

/* Adds the step's rounded scores to `in`, and takes out the best sum. */
INLINE void add_scores(shape s, run *r, bool all_reachable, const vec *in, const double *scores,
                       size_t step, vec *out) {
    vec best[2], top[2];
    EACH_VECTOR(s, u) {
        best[u] = all_reachable ? load_step(s, r->work->peaks, step, u)
                                : best_reachable(s, in, scores, step, u);
        if (any(is_forbidden(best[u]))) note_impossible(r, step, u, best[u]);
        best[u] = at_least_finite(best[u]);
        top[u] = splat(-DBL_MAX);
    }
    EACH_STATE(s, k) EACH_VECTOR(s, u) {
        size_t at = k * VECTORS(s) + u;
        vec score = load_step(s, scores + k * PITCH, step, u) - best[u];
        if (!all_reachable) score = vmin(score, splat(0));
        out[at] = in[at] + ((score - GRID_SHIFTER) + GRID_SHIFTER);
        top[u] = vmax(top[u], out[at]);
    }
    EACH_STATE(s, k) EACH_VECTOR(s, u) out[k * VECTORS(s) + u] -= top[u];
}

INLINE double *best_score_plane(const run *r) { return r->tape + r->tile * plane_size(r); }

INLINE void max_plus_steps(shape s, run *r) {
    vec few_carried[2 * FEW_STATES], few_weighted[2 * FEW_STATES];
    const vec best[2] = {splat(0), splat(0)};
    const scratch work = *r->work;
    vec *carried = s.is_few ? few_carried : work.carried;
    vec *weighted = s.is_few ? few_weighted : work.weighted;
    double *record = r->tape ? best_score_plane(r) : NULL;
    if (s.is_few) copy_row(s, carried, work.carried);
    find_peaks(s, r, work.scores);
    /* Without gaps, a move reaches every state, or none once the data are impossible. */
    bool all_reachable = false, has_gaps = r->chain->has_gaps;
    for (size_t step = 0, end = r->steps; step < end; step++) {
        if (all_reachable) add_scores(s, r, true, carried, work.scores, step, weighted);
        else add_scores(s, r, false, carried, work.scores, step, weighted);
        if (record) record_row(s, record, step, weighted);
        step_chain(s, HMMSEG_MAX_PLUS, r, FORWARD, weighted, best, carried);
        if (work.step_closes[step]) restart_lanes(s, r, step, carried);
        all_reachable = !has_gaps && !work.step_closes[step];
    }
    if (s.is_few) copy_row(s, work.carried, carried);
}

static void load_max_plus(run *r, const vec *logs) {
    copy_row(shape_of(r), r->work->carried, logs);
    set_all_lanes(r, r->work->start, r->chain->log_start);
}

static bool advance_max_plus(run *r, const void *output) {
    (void)output;
    fill_scores(r, r->work->scores);
    WITH_SHAPE(r, s, false, max_plus_steps(s, r))
    return true;
}

static void save_max_plus(run *r, vec *logs) { copy_row(shape_of(r), logs, r->work->carried); }

/* ---- Backtracking. States are held as doubles; K stands for "no next state". ---- */

/* The scores of the moves into each lane's state. */
INLINE void gather_moves(shape s, const hmmseg_chain *chain, const vec *states, vec *moves) {
    const double *into = chain->moves[FORWARD].dense;
    if (!s.has_lanes) {
        into += (size_t)(int32_t)ELEMENT(states[0], 0) * chain->pitch;
        EACH_STATE(s, k) moves[k] = splat(into[k]);
    } else if (s.is_few) {
        EACH_VECTOR(s, u) EACH_STATE(s, k) {
            vec move = splat(0);
            EACH_STATE(s, j)
                move = pick(equal(states[u], splat((double)j)), splat(into[j * chain->pitch + k]), move);
            moves[2 * k + u] = move;
        }
    } else {
        EACH_VECTOR(s, u) {
            int32_t indices[WIDTH];
            const double *rows[WIDTH];
            store_whole(indices, 4, states[u]);
            for (size_t i = 0; i < WIDTH; i++) rows[i] = into + (size_t)indices[i] * chain->pitch;
            gather_rows(rows, round_up(s.n_states, WIDTH), (double *)(moves + u), LANES);
        }
    }
}

/* Takes `next`, the states that follow the tile, to those that start it. */
INLINE void backtrack_steps(shape s, const run *r, double *next, double *path) {
    vec few_moves[2 * FEW_STATES], states[2];
    vec *moves = s.is_few ? few_moves : r->work->weighted;
    const double *scores = best_score_plane(r);
    EACH_VECTOR(s, u) states[u] = load_step(s, next, 0, u);
    gather_moves(s, r->chain, states, moves);
    for (size_t step = r->steps; step-- > 0;) {
        if (r->work->step_closes[step]) {
            EACH_VECTOR(s, u)
                states[u] = pick(closing_lanes(s, r, step, u), splat((double)s.n_states), states[u]);
            gather_moves(s, r->chain, states, moves);
        }
        vec best[2], choice[2], state = splat(0);
        EACH_VECTOR(s, u) best[u] = load_step(s, scores, step, u) + moves[u], choice[u] = state;
        for (size_t k = 1; k < s.n_states; k++) {
            state += 1;
            EACH_VECTOR(s, u) {
                vec score = load_step(s, scores + k * PITCH, step, u) + moves[k * VECTORS(s) + u];
                choice[u] = pick(less(best[u], score), state, choice[u]);
                best[u] = vmax(best[u], score);
            }
        }
        /* Paths mostly stay put. Branching on that lets the next step start before this one ends. */
        bool moved = s.is_few && s.has_lanes;
        EACH_VECTOR(s, u) {
            store_step(s, path, step, u, choice[u]);
            moved |= any(less(vmin(choice[u], states[u]), vmax(choice[u], states[u])));
        }
        if (moved) {
            EACH_VECTOR(s, u) states[u] = choice[u];
            gather_moves(s, r->chain, states, moves);
        }
    }
    EACH_VECTOR(s, u) store_step(s, next, 0, u, states[u]);
}

/* Lanes backtrack from a guess, and then again from their neighbours' results until each is back on
 * its earlier path. Every round settles at least one more lane. Returns the run's first state. */
static size_t backtrack(run *r, size_t next_state, hmmseg_path path) {
    size_t lanes = r->lanes, bytes = lanes * sizeof(double);
    double next[LANES], *firsts = r->open_parts; /* per tile, the states that start it */
    for (size_t lane = 0; lane < lanes; lane++) next[lane] = (double)r->n_states;
    for (bool is_repair = false;; is_repair = true) {
        next[lanes - 1] = (double)next_state;
        for (size_t tile = r->n_tiles; tile-- > 0;) {
            seek_tile(r, tile);
            WITH_SHAPE(r, s, false, backtrack_steps(s, r, next, r->work->closed))
            write_path(r, r->work->closed, path);
            if (is_repair && memcmp(firsts + tile * LANES, next, bytes) == 0) return (size_t)firsts[0];
            memcpy(firsts + tile * LANES, next, bytes);
        }
        if (lanes == 1) return (size_t)firsts[0];
        memcpy(next, firsts + 1, bytes - sizeof(double));
    }
}

static int64_t max_plus(const hmmseg_chain *chain, const hmmseg_block *block, void *work,
                        double *next_enter, double *previous_leave, hmmseg_path path) {
    const recursion steps = {load_max_plus, advance_max_plus, save_max_plus, 0};
    size_t n_states = chain->n_states;
    plan p;
    arena memory = arena_over(work);
    make_plan(&p, &memory, path.states ? HMMSEG_VITERBI : HMMSEG_FORWARD, chain, block);
    for (size_t i = 0; i < p.n_runs; i++)
        sweep_forward(&p.runs[i], &steps, NULL, enter_of(&p, i),
                      i + 1 < p.n_runs ? p.inner_enter : next_enter);
    if (!path.states || first_impossible(&p) != HMMSEG_POSSIBLE) return first_impossible(&p);

    size_t state = block->leave ? 0 : n_states;
    for (size_t k = 1; block->leave && k < n_states; k++)
        if (block->leave[k] > block->leave[state]) state = k;
    for (size_t i = p.n_runs; i-- > 0;) state = backtrack(&p.runs[i], state, path);
    for (size_t k = 0; k < n_states; k++) previous_leave[k] = k == state ? 0 : MINUS_INFINITY;
    return HMMSEG_POSSIBLE;
}
