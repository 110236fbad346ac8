/* Max-plus for a steady chain, which tapes a byte for each state in place of a score.
 *
 * Such a chain keeps all that comes out of a move near the best. Scores on the grid then have bits
 * to spare, in which each is tagged with its state. A maximum carries the tag of the best
 * predecessor, the lowest of those that tie, at no cost for each move. Scores far from the best may
 * round otherwise than in max_step.h, but they win no maximum.
 *
 * Each tile of the tape has rows of words, with 8 pointers in each. Its last row has the best
 * state, wherever no other may follow. */

/* Scores from -BIAS down to -2 BIAS have the tag as their lowest byte. They start at the top of
 * that range every fourth step, and four moves take off less than BIAS. */
#define BIAS 128.0
#define TAG 0x1p-45
#define WHOLE_SHIFTER 0x1p52 /* leaves a whole number in the lowest bits */

static bool suits_pointers(const run *r) {
    return r->chain->is_steady && !r->is_varying && r->n_states >= 2 && r->n_states <= 256;
}

INLINE double *best_state_row(const run *r) {
    return best_score_plane(r) + taped_per_tile(r) - PITCH;
}

/* As add_scores where all is reachable. Adding `in` so far from 0 also rounds its tags away. */
INLINE void add_tagged_scores(shape s, run *r, bool levels, const vec *in, const double *scores,
                              size_t step, vec *out, vec *top) {
    vec best[2], tag = splat(0);
    EACH_VECTOR(s, u) {
        best[u] = load_step(s, r->work->peaks, step, u);
        if (any(is_forbidden(best[u]))) note_impossible(r, step, u, best[u]);
        best[u] = at_least_finite(best[u]);
        top[u] = splat(-DBL_MAX);
    }
    EACH_STATE(s, k) {
        EACH_VECTOR(s, u) {
            size_t at = k * VECTORS(s) + u;
            vec score = (load_step(s, scores + k * PITCH, step, u) - best[u]) - GRID_SHIFTER;
            vec sum = add_for_max(add_for_max(score, in[at]), splat(GRID_SHIFTER));
            out[at] = levels ? sum : sum + tag;
            top[u] = vmax(top[u], sum);
        }
        tag -= TAG;
    }
}

/* Moves `top` to -BIAS. */
INLINE void level_and_tag(shape s, const vec *top, vec *row) {
    vec tag = splat(-BIAS);
    EACH_STATE(s, k) {
        EACH_VECTOR(s, u)
            row[k * VECTORS(s) + u] = add_for_max(row[k * VECTORS(s) + u] - top[u], tag);
        tag -= TAG;
    }
}

INLINE void record_word(shape s, size_t count, const vec *row, double *words, size_t step) {
    EACH_VECTOR(s, u) {
        vec_bits word = to_bits(row[(count - 1) * VECTORS(s) + u]);
        for (size_t k = count - 1; k-- > 0;)
            word = word << 8 | (to_bits(row[k * VECTORS(s) + u]) & 0xff);
        store_step(s, words, step, u, from_bits(word));
    }
}

INLINE void record_pointers(shape s, const vec *row, double *words, size_t step) {
    for (size_t k = 0; k < s.n_states / 8; k++, row += 8 * VECTORS(s), words += PITCH)
        record_word(s, 8, row, words, step);
    if (s.n_states % 8) record_word(s, s.n_states % 8, row, words, step);
}

INLINE void record_best_state(shape s, const run *r, const vec *row, size_t step) {
    EACH_VECTOR(s, u) {
        vec best = row[u];
        EACH_STATE(s, k) best = vmax(best, row[k * VECTORS(s) + u]);
        store_step(s, best_state_row(r), step, u, best);
    }
}

/* Where a tile or a sequence ends, the carried row is as in max_plus_steps. */
INLINE void pointing_steps(shape s, run *r) {
    vec few_carried[2 * FEW_STATES], few_weighted[2 * FEW_STATES];
    const vec best[2] = {splat(-BIAS), splat(-BIAS)};
    const scratch work = *r->work;
    vec *carried = s.is_few ? few_carried : work.carried;
    vec *weighted = s.is_few ? few_weighted : work.weighted;
    double *words = best_score_plane(r);
    if (s.is_few) copy_row(s, carried, work.carried);
    bool is_tagged = false;
    for (size_t step = 0, end = r->steps; step < end; step++) {
        bool is_end = step + 1 == end || work.step_closes[step];
        vec top[2] = {splat(0), splat(0)};
        prefetch_share(s, r, step);
        if (!is_tagged) {
            add_scores(s, r, false, carried, work.scores, step, weighted);
            level_and_tag(s, top, weighted);
        } else if (is_end || step % 4 == 0 || looks_for_leaders(s, r)) {
            add_tagged_scores(s, r, true, carried, work.scores, step, weighted, top);
            level_and_tag(s, top, weighted);
        } else {
            add_tagged_scores(s, r, false, carried, work.scores, step, weighted, top);
        }
        select_step(s, r, FORWARD, step);
        step_chain(s, HMMSEG_MAX_PLUS, r, FORWARD, weighted, best, carried);
        record_pointers(s, carried, words, step);
        is_tagged = !is_end;
        if (is_tagged) continue;
        record_best_state(s, r, weighted, step);
        for (size_t at = 0; at < row_size(s); at++)
            carried[at] = (carried[at] - GRID_SHIFTER) + (GRID_SHIFTER + BIAS);
        if (work.step_closes[step]) restart_lanes(s, r, step, carried);
    }
    if (s.is_few) copy_row(s, work.carried, carried);
}

INLINE void follow_steps(shape s, const run *r, double *next, double *path) {
    const double *words = best_score_plane(r);
    const bool *step_closes = r->work->step_closes;
    const vec_bits shifter = to_bits(splat(WHOLE_SHIFTER));
    vec states[2];
    EACH_VECTOR(s, u) states[u] = load_step(s, next, 0, u) + WHOLE_SHIFTER;
    for (size_t end = r->steps, step = end; step-- > 0;) {
        EACH_VECTOR(s, u) {
            if (s.has_lanes && s.n_states <= 8)
                prefetch((uintptr_t)(words + step * LANES + u * WIDTH) - 2 * PITCH * 8);
            vec word = load_step(s, words, step, u), last = splat(WHOLE_SHIFTER + 7);
            for (size_t k = 8; k < s.n_states; k += 8, last += 8)
                word =
                    pick(less(last, states[u]), load_step(s, words + k / 8 * PITCH, step, u), word);
            vec choice = from_bits(to_bits(word) >> ((to_bits(states[u]) & 7) << 3));
            if (step + 1 == end) {
                mask has_none = equal(states[u], splat(WHOLE_SHIFTER + (double)r->n_states));
                choice = pick(has_none, load_step(s, best_state_row(r), step, u), choice);
            }
            if (step_closes[step])
                choice = pick(closing_lanes(s, r, step, u),
                              load_step(s, best_state_row(r), step, u), choice);
            states[u] = from_bits((to_bits(choice) & 0xff) | shifter);
            store_step(s, path, step, u, states[u] - WHOLE_SHIFTER);
        }
    }
    EACH_VECTOR(s, u) store_step(s, next, 0, u, states[u] - WHOLE_SHIFTER);
}

/* Takes `next`, the states that follow the tile, to those that start it. K stands for none. */
static void follow_pointers(const run *r, double *next, double *path) {
    if (r->lanes == 1) follow_steps((shape){r->n_states, false, false, false}, r, next, path);
    else if (r->n_states > 8) follow_steps((shape){r->n_states, false, true, false}, r, next, path);
    else follow_steps((shape){8, false, true, false}, r, next, path);
}
