/* Reading the best path off the scores or pointers that max-plus kept. States are held as doubles;
 * K stands for "no next state". */

/* A few scores that are above this add up without rounding. */
#define LOWEST_EXACT (-0x1p14)

/* The scores of the moves into each lane's state. */
INLINE void gather_moves(shape s, const hmmseg_chain *chain, const vec *states, vec *moves) {
    const double *into = chain->moves[FORWARD].dense;
    if (s.is_few) {
        EACH_VECTOR(s, u)
            EACH_STATE(s, k) {
                vec move = splat(0);
                EACH_STATE(s, j)
                    move = pick(equal(states[u], splat((double)j)),
                                splat(into[j * chain->pitch + k]), move);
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
INLINE void backtrack_steps(shape s, run *r, double *next, double *path) {
    vec few_moves[2 * FEW_STATES], states[2], lowest = splat(r->lowest_score);
    vec *moves = s.is_few ? few_moves : r->work->weighted;
    const double *scores = best_score_plane(r);
    EACH_VECTOR(s, u) states[u] = load_step(s, next, 0, u);
    gather_moves(s, r->chain, states, moves);
    for (size_t step = r->steps; step-- > 0;) {
        prefetch_share(s, r, step);
        if (r->work->step_closes[step]) {
            EACH_VECTOR(s, u)
                states[u] =
                    pick(closing_lanes(s, r, step, u), splat((double)s.n_states), states[u]);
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
        /* Paths mostly stay put. Branching on that lets the next step start before this one ends.
         */
        bool moved = s.is_few;
        EACH_VECTOR(s, u) {
            store_step(s, path, step, u, choice[u]);
            lowest = vmin(lowest, best[u]);
            moved |= any(less(vmin(choice[u], states[u]), vmax(choice[u], states[u])));
        }
        if (moved) {
            EACH_VECTOR(s, u) states[u] = choice[u];
            gather_moves(s, r->chain, states, moves);
        }
    }
    EACH_VECTOR(s, u) store_step(s, next, 0, u, states[u]);
    r->lowest_score = -largest_element(-lowest);
}

/* As backtrack_steps, one lane at a time, at a cost that follows the edges. */
static void backtrack_along_edges(run *r, double *next, double *path) {
    const move_table moves = r->chain->moves[FORWARD];
    const hmmseg_varying varying = r->block->varying;
    const double *plane = best_score_plane(r);
    int32_t states[LANES]; /* so that no step waits for a conversion */
    for (size_t lane = 0; lane < r->lanes; lane++) states[lane] = (int32_t)next[lane];
    for (size_t step = r->steps; step-- > 0;)
        for (size_t lane = 0, item = step * r->lanes; lane < r->lanes; lane++, item++) {
            const double *scores = plane + item, *values = varying.values;
            size_t state = (size_t)states[lane], choice = 0;
            bool is_last =
                state == r->n_states || (r->work->step_closes[step] && r->work->closes[item] > 0);
            if (!is_last && !values && scores[state * PITCH] > r->chain->sure_stays[state]) {
                path[item] = states[lane];
                if (scores[state * PITCH] < LOWEST_EXACT) r->lowest_score = scores[state * PITCH];
                continue;
            }
            if (values)
                values += (size_t)varying.index[r->base + r->offsets[item] + 1] * r->chain->n_slots;
            double best = MINUS_INFINITY;
            size_t end = is_last ? r->n_states : moves.first[state + 1];
            for (size_t e = is_last ? 0 : moves.first[state]; e < end; e++) {
                size_t from = is_last ? e : (size_t)moves.inputs[e];
                double move = is_last ? 0 : values ? values[moves.slots[e]] : moves.values[e];
                double score = scores[from * PITCH] + move;
                choice = score > best ? from : choice;
                best = score > best ? score : best;
            }
            path[item] = states[lane] = (int32_t)choice;
            if (best < LOWEST_EXACT) r->lowest_score = best;
        }
    for (size_t lane = 0; lane < r->lanes; lane++) next[lane] = states[lane];
}

static bool suits_edges(const run *r) {
    if (r->lanes == 1 || r->is_varying || !r->chain->moves[FORWARD].dense) return true;
    return r->n_states >= 12 && (r->chain->is_sticky || is_sparse(r->chain, true));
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
            if (r->tapes_pointers) {
                follow_pointers(r, next, r->work->closed);
            } else if (suits_edges(r)) {
                backtrack_along_edges(r, next, r->work->closed);
            } else {
                WITH_STATES(r, s, true, false, backtrack_steps(s, r, next, r->work->closed))
            }
            write_path(r, r->work->closed, path);
            if (is_repair && memcmp(firsts + tile * LANES, next, bytes) == 0)
                return (size_t)firsts[0];
            memcpy(firsts + tile * LANES, next, bytes);
        }
        if (lanes == 1) return (size_t)firsts[0];
        memcpy(next, firsts + 1, bytes - sizeof(double));
    }
}

/* After `backtrack`, tells whether the path runs through a score that was lifted to the floor, or
 * one whose rounding the floor may have changed. */
static bool path_meets_floor(const run *r, size_t next_state) {
    const double *firsts = r->open_parts;
    for (size_t tile = 0; tile < r->n_tiles; tile++)
        for (size_t lane = 0; has_checkpoint(r, tile) && lane < r->lanes; lane++) {
            size_t state = tile + 1 < r->n_tiles ? (size_t)firsts[(tile + 1) * LANES + lane]
                           : lane + 1 < r->lanes ? (size_t)firsts[lane + 1]
                                                 : next_state;
            const double *scores = (const double *)checkpoint(r, tile) + lane;
            if (state < r->n_states && scores[state * row_width(r)] <= SCORE_FLOOR) return true;
        }
    return r->lowest_score < LOWEST_EXACT;
}
