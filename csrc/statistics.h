/* Expected counts of starts and moves: what the E-step of EM adds up, tile by tile. */

#define SOURCES_AT_ONCE (REGISTERS / 4)
#define TARGETS_AT_ONCE 3 /* the sums take three quarters of the registers */

static void clear_statistics(const run *r, const hmmseg_backward_output *output) {
    size_t n_states = r->n_states, per_state = hmmseg_statistics_size(&r->block->source);
    if (output->move_counts) {
        memset(output->start_counts, 0, n_states * sizeof(double));
        memset(output->move_counts, 0, r->chain->n_slots * sizeof(double));
    }
    if (output->emission_statistics)
        memset(output->emission_statistics, 0, n_states * per_state * sizeof(double));
}

/* The expected number of moves i to j is P[i][j] times the sum over items of outgoing[i] and
 * onward[j]. This does that for a panel of pairs. */
INLINE void count_panel(const run *r, size_t n_sources, size_t n_targets, size_t i, size_t j,
                        double *counts) {
    const double *outgoing = r->work->outgoing + i * PITCH, *onward = r->work->onward + j * PITCH;
    vec sums[SOURCES_AT_ONCE][TARGETS_AT_ONCE];
    for (size_t a = 0; a < n_sources; a++)
        for (size_t b = 0; b < n_targets; b++) sums[a][b] = splat(0);
    EACH_ITEM_VECTOR(r, item) {
        vec targets[TARGETS_AT_ONCE];
        for (size_t b = 0; b < n_targets; b++) targets[b] = load(onward + b * PITCH + item);
        for (size_t a = 0; a < n_sources; a++) {
            vec source = load(outgoing + a * PITCH + item);
            KEEP_IN_REGISTER(source);
            for (size_t b = 0; b < n_targets; b++)
                sums[a][b] = fmadd(source, targets[b], sums[a][b]);
        }
    }
    const double *moves = r->chain->moves[BACKWARD].dense + i * r->chain->pitch + j;
    counts += i * r->n_states + j;
    for (size_t a = 0; a < n_sources; a++)
        for (size_t b = 0; b < n_targets; b++)
            counts[a * r->n_states + b] += total(sums[a][b]) * moves[a * r->chain->pitch + b];
}

INLINE void count_sources(const run *r, size_t n_sources, size_t i, double *counts) {
    size_t j = 0, n_states = r->n_states;
    spend(&r->work->watch, n_sources * n_states * (TILE / LANES));
    /* Two panels of two beat one of three and one of one. */
    for (; j + TARGETS_AT_ONCE <= n_states && j + 4 != n_states; j += TARGETS_AT_ONCE)
        count_panel(r, n_sources, TARGETS_AT_ONCE, i, j, counts);
    for (; j + 2 <= n_states; j += 2) count_panel(r, n_sources, 2, i, j, counts);
    if (j < n_states) count_panel(r, n_sources, 1, i, j, counts);
}

static void count_moves_scaled(const run *r, double *counts) {
    const move_table *moves = &r->chain->moves[BACKWARD];
    size_t i = 0, n_states = r->n_states;
    if (is_sparse(r->chain, true) || r->chain->n_slots < n_states * n_states) {
        for (; i < n_states; i++)
            for (size_t e = moves->first[i]; e < moves->first[i + 1]; e++) {
                const double *outgoing = r->work->outgoing + i * PITCH;
                const double *onward = r->work->onward + (size_t)moves->inputs[e] * PITCH;
                counts[moves->slots[e]] += sum_of_products(r, outgoing, onward) * moves->values[e];
            }
        return;
    }
    for (; i + SOURCES_AT_ONCE <= n_states; i += SOURCES_AT_ONCE)
        count_sources(r, SOURCES_AT_ONCE, i, counts);
    for (; i + 4 <= n_states; i += 4) count_sources(r, 4, i, counts);
    for (; i + 2 <= n_states; i += 2) count_sources(r, 2, i, counts);
    if (i < n_states) count_sources(r, 1, i, counts);
}

static void count_moves_wide(const run *r, double *counts) {
    const move_table *moves = &r->chain->moves[BACKWARD];
    const scratch *work = r->work;
    double *shares = work->outgoing, *levels = work->closed;
    for (size_t i = 0; i < r->n_states; i++) {
        const double *beta = work->beta + i * PITCH;
        spend(&r->work->watch, (moves->first[i + 1] - moves->first[i]) * (TILE / LANES));
        EACH_ITEM_VECTOR(r, item) {
            vec posterior = load(work->posterior + i * PITCH + item);
            store(shares + item, posterior / vmax(load(beta + item), splat(1)));
            store(levels + item, at_least_finite(load_wide(r, beta, item).exponent));
        }
        for (size_t e = moves->first[i]; e < moves->first[i + 1]; e++) {
            size_t j = (size_t)moves->inputs[e];
            vec sums[2] = {splat(0), splat(0)}, move = splat(moves->values[e] * HEADROOM_FACTOR);
            const double *mantissas = work->onward + j * PITCH,
                         *exponents = mantissas + plane_size(r);
            for (size_t item = 0, end = r->padded; item < end; item += LANES)
                for (size_t u = 0, at = item; u < 2; u++, at += WIDTH) {
                    vec rise = load(exponents + at) - load(levels + at);
                    vec share = times_power_of_two(move, rise - HEADROOM, 0);
                    sums[u] = fmadd(load(shares + at) * load(mantissas + at), share, sums[u]);
                }
            counts[moves->slots[e]] += total(sums[0] + sums[1]);
        }
    }
}

static void count_starts(run *r, double *counts) {
    size_t n_starts = find_marks(r, 0);
    if (r->base == 0 && !r->block->enter) r->work->marks[n_starts++].item = 0;
    for (size_t m = 0; m < n_starts; m++)
        for (size_t k = 0; k < r->n_states; k++)
            counts[k] += r->work->posterior[k * PITCH + r->work->marks[m].item];
}

static void add_statistics(run *r, const hmmseg_backward_output *output) {
    for (size_t i = r->count; i < r->padded; i++)
        for (size_t k = 0; k < r->n_states; k++)
            r->work->posterior[k * PITCH + i] = r->work->outgoing[k * PITCH + i] = 0;
    if (output->move_counts) count_starts(r, output->start_counts);
    if (output->move_counts && !r->is_varying) {
        if (r->is_wide) count_moves_wide(r, output->move_counts);
        else count_moves_scaled(r, output->move_counts);
    }
    if (output->emission_statistics) add_emission_statistics(r, output->emission_statistics);
}
