/* The step from only the leading states.
 *
 * When every move is allowed, a state far enough behind the best cannot change a maximum, or a
 * sum's last digit. With many states that the data tell apart, only a few are ever ahead of that.
 */

#define STATES_PER_WORD 32
#define STEPS_BETWEEN_TRIES 32

/* Marks each lane's leaders in work->lead_words, [word][LANES], and returns how many they are. */
INLINE size_t mark_leaders(shape s, const run *r, const vec *in, const vec *threshold) {
    size_t n_leaders = 0;
    double *words = r->work->lead_words;
    for (size_t first = 0; first < s.n_states; first += STATES_PER_WORD, words += LANES) {
        vec word[2] = {splat(0), splat(0)};
        for (size_t k = smaller(first + STATES_PER_WORD, s.n_states); k-- > first;)
            EACH_VECTOR(s, u) {
                vec bit = pick(less(threshold[u], in[k * VECTORS(s) + u]), splat(1), splat(0));
                word[u] = fmadd(word[u], splat(2), bit);
            }
        EACH_VECTOR(s, u) store(words + u * WIDTH, word[u]);
        for (size_t lane = 0; lane < (s.has_lanes ? LANES : 1); lane++)
            n_leaders += count_bits((uint32_t)words[lane]);
    }
    return n_leaders;
}

INLINE size_t list_leaders(shape s, const run *r, size_t lane) {
    const double *word = r->work->lead_words + lane;
    size_t n_leaders = 0;
    for (size_t first = 0; first < s.n_states; first += STATES_PER_WORD, word += LANES)
        for (uint32_t bits = (uint32_t)*word; bits; bits &= bits - 1)
            r->work->leaders[n_leaders++] = (uint32_t)first + lowest_bit(bits);
    return n_leaders;
}

INLINE void step_from_leaders(shape s, hmmseg_semiring semiring, const run *r, int direction,
                              const vec *in, vec *out) {
    size_t pitch = r->chain->pitch;
    EACH_VECTOR(s, u) {
        const double *rows[WIDTH];
        for (size_t i = 0; i < (s.has_lanes ? WIDTH : 1); i++) {
            inputs_of_lane inputs = {(const double *)(in + u) + i, VECTORS(s) * WIDTH,
                                     r->work->leaders, list_leaders(s, r, u * WIDTH + i)};
            rows[i] = r->work->product + i * pitch;
            step_one_lane(s, semiring, r->chain, direction, inputs, r->work->product + i * pitch);
        }
        if (s.has_lanes) gather_rows(rows, s.n_states, (double *)(out + u), LANES);
        else
            EACH_STATE(s, k) out[k] = splat(rows[0][k]);
    }
    /* Leaving the stays out of the margin makes it much narrower for a sticky chain. */
    const double *stay = r->chain->moves[direction].dense;
    for (size_t at = 0; semiring == HMMSEG_MAX_PLUS && at < row_size(s);
         at += VECTORS(s), stay += pitch + 1)
        EACH_VECTOR(s, u) out[at + u] = accumulate(semiring, out[at + u], in[at + u], splat(*stay));
}

INLINE bool looks_for_leaders(shape s, const run *r) {
    return !s.is_few && r->may_lead && r->work->steps_to_wait == 0;
}

/* `best` is, in each lane, about the largest of `in`, if the step looks for leaders. */
INLINE void step_chain(shape s, hmmseg_semiring semiring, const run *r, int direction,
                       const vec *in, const vec *best, vec *out) {
    scratch *work = r->work;
    if (!looks_for_leaders(s, r)) {
        if (!s.is_few && r->may_lead) work->steps_to_wait--;
    } else {
        const move_table *moves = &r->chain->moves[direction];
        vec threshold[2], margin = splat(semiring == HMMSEG_MAX_PLUS ? moves->leaving_margin
                                         : r->is_floored ? r->floor * negligible_share(r->chain)
                                                         : moves->lead_margin);
        EACH_VECTOR(s, u) threshold[u] = combine(semiring, best[u], margin);
        size_t n_leaders = mark_leaders(s, r, in, threshold);
        bool are_few = n_leaders * (s.has_lanes ? 3 : 1) < s.n_states * r->lanes;
        work->steps_to_wait = are_few ? 0 : STEPS_BETWEEN_TRIES;
        if (are_few) {
            step_from_leaders(s, semiring, r, direction, in, out);
            return;
        }
    }
    step_from_all(s, semiring, r, direction, in, out);
}
