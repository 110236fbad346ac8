/* Laying out a chain's moves in both directions, in each form that a kernel may want. */
#include "chain.h"

#include <float.h>
#include <math.h>
#include <string.h>

#include "arena.h"
#include "watch.h"

typedef struct {
    const hmmseg_pattern *pattern;
    const double *moves;
    hmmseg_semiring semiring;
    double no_move;
    watch *watch;
} given_moves;

static hmmseg_chain survey(given_moves given) {
    size_t n_states = given.pattern->n_states, n_faint = 0, n_steady = 0;
    /* An odd number of cache lines per row keeps rows out of one another's cache sets. */
    hmmseg_chain chain = {.n_states = n_states,
                          .is_max_plus = given.semiring == HMMSEG_MAX_PLUS,
                          .pitch = round_up(n_states, 8) | 8,
                          .n_slots = first_slot(given.pattern, n_states)};
    for (size_t slot = 0; slot < chain.n_slots; slot++) {
        chain.n_edges += given.moves[slot] != given.no_move;
        n_faint += given.moves[slot] > 0 && given.moves[slot] < SAFE_FACTOR;
        n_steady += chain.is_max_plus ? given.moves[slot] >= STEADY_SCORE && given.moves[slot] <= 0
                                      : given.moves[slot] >= STEADY_FACTOR;
    }
    chain.has_gaps = chain.n_edges < n_states * n_states;
    chain.safe_moves = n_faint == 0;
    chain.is_steady = n_steady == n_states * n_states;
    return chain;
}

static move_table lay_out_edges(arena *memory, const hmmseg_chain *chain, given_moves given,
                                int direction) {
    size_t n_states = chain->n_states;
    size_t *first = carve(memory, n_states + 2, sizeof *first);
    int32_t *inputs = carve(memory, chain->n_edges, sizeof *inputs);
    uint32_t *slots = carve(memory, chain->n_edges, sizeof *slots);
    double *values = carve(memory, chain->n_edges, sizeof *values);
    if (first) memset(first, 0, (n_states + 2) * sizeof *first);

    /* A counting sort by output: the first pass counts, and the second places. A dense matrix is
     * transposed in bands of columns, whose outputs stay in the cache. */
    size_t width = direction == FORWARD && !given.pattern->first ? 64 : n_states;
    for (int pass = 0; first && pass < 2; pass++) {
        for (size_t band = 0; band < n_states; band += width)
            for (size_t from = 0; from < n_states; from++) {
                size_t slot = first_slot(given.pattern, from) + band,
                       end = first_slot(given.pattern, from + 1);
                for (end = end < slot + width ? end : slot + width; slot < end; slot++) {
                    spend(given.watch, 4);
                    if (given.moves[slot] == given.no_move) continue;
                    size_t to = target_of(given.pattern, from, slot);
                    size_t edge = first[(direction == FORWARD ? to : from) + (pass ? 1 : 2)]++;
                    if (pass == 0) continue;
                    inputs[edge] = (int32_t)(direction == FORWARD ? from : to);
                    slots[edge] = (uint32_t)slot;
                    values[edge] = given.moves[slot];
                }
            }
        for (size_t o = 0; pass == 0 && o < n_states; o++) first[o + 2] += first[o + 1];
    }
    return (move_table){.first = first, .inputs = inputs, .slots = slots, .values = values};
}

static void fill_dense(const hmmseg_chain *chain, const move_table *table, given_moves given,
                       double *dense) {
    for (size_t o = 0; o < chain->n_states; o++, dense += chain->pitch) {
        spend(given.watch, 4 * chain->pitch);
        for (size_t i = 0; i < chain->pitch; i++) dense[i] = given.no_move;
        /* Subnormal operands are slow on many processors. The wide route reads the edges. */
        for (size_t e = table->first[o]; e < table->first[o + 1]; e++)
            dense[table->inputs[e]] = fabs(table->values[e]) < DBL_MIN ? 0 : table->values[e];
    }
    memset(dense, 0, chain->pitch * sizeof *dense);
}

static double lead_margin(const hmmseg_chain *chain, const double *dense, bool counts_stays) {
    bool are_scores = chain->is_max_plus;
    double margin = are_scores ? 0 : 1;
    for (size_t o = 0; o < chain->n_states && !chain->has_gaps; o++, dense += chain->pitch) {
        double least = dense[0], most = dense[o == 0 && chain->n_states > 1];
        for (size_t i = 0; i < chain->n_states; i++) {
            least = dense[i] < least ? dense[i] : least;
            most = dense[i] > most && (counts_stays || i != o) ? dense[i] : most;
        }
        double spread = are_scores ? least - most : least > 0 ? least / most : 0;
        margin = spread < margin ? spread : margin;
    }
    return are_scores ? margin - 0x1p-30 : margin * negligible_share(chain);
}

static bool find_jumps(const hmmseg_chain *chain, const double *dense, bool by_input,
                       double *jumps) {
    size_t n_states = chain->n_states;
    size_t own = by_input ? 1 : chain->pitch, other = by_input ? chain->pitch : 1;
    for (size_t k = 0; k < n_states; k++) {
        jumps[k] = dense[k * own + (k + 1) % n_states * other];
        for (size_t j = 0; j < n_states; j++)
            if (j != k && dense[k * own + j * other] != jumps[k]) return false;
    }
    return true;
}

static move_table lay_out_moves(arena *memory, const hmmseg_chain *chain, given_moves given,
                                int direction) {
    move_table table = lay_out_edges(memory, chain, given, direction);
    if (chain->n_edges * SPARSEST_DENSE < chain->n_states * chain->n_states) return table;
    double *dense = carve(memory, (chain->n_states + 1) * chain->pitch, sizeof *dense);
    double *jumps = carve(memory, chain->n_states, sizeof *jumps);
    if (!dense) return table;
    fill_dense(chain, &table, given, dense);
    table.dense = dense;
    table.lead_margin = lead_margin(chain, dense, true);
    if (chain->is_max_plus) table.leaving_margin = lead_margin(chain, dense, false);
    table.jumps_by_input = !find_jumps(chain, dense, false, jumps);
    if (!table.jumps_by_input || find_jumps(chain, dense, true, jumps)) table.jumps = jumps;
    return table;
}

/* Scores are at most 0, so no other predecessor reaches more than its move's score. */
static bool find_sure_stays(const hmmseg_chain *chain, double *levels) {
    const move_table *into = &chain->moves[FORWARD];
    size_t n_sticky = 0;
    for (size_t k = 0; k < chain->n_states; k++) {
        double stay = -(double)INFINITY, other = -DBL_MAX;
        for (size_t e = into->first[k]; e < into->first[k + 1]; e++)
            if ((size_t)into->inputs[e] == k) stay = into->values[e];
            else if (into->values[e] > other) other = into->values[e];
        levels[k] = other - stay + 0x1p-20 * (1 + fabs(other));
        n_sticky += levels[k] < -2;
    }
    return 2 * n_sticky > chain->n_states;
}

static hmmseg_chain *lay_out(arena *memory, const hmmseg_pattern *pattern, hmmseg_semiring semiring,
                             const double *log_start, const double *moves, watch *w) {
    given_moves given = {pattern, moves, semiring,
                         semiring == HMMSEG_MAX_PLUS ? -(double)INFINITY : 0.0, w};
    hmmseg_chain chain = survey(given);
    hmmseg_chain *stored = carve(memory, 1, sizeof chain);
    double *start = carve(memory, chain.n_states, sizeof *start);
    double *sure_stays = carve(memory, chain.n_states, sizeof *sure_stays);
    chain.moves[FORWARD] = lay_out_moves(memory, &chain, given, FORWARD);
    chain.moves[BACKWARD] = lay_out_moves(memory, &chain, given, BACKWARD);
    if (stored) {
        const size_t *first = chain.moves[FORWARD].first;
        chain.enters_all = true;
        for (size_t k = 0; k < chain.n_states; k++) {
            start[k] = log_start[k];
            chain.enters_all &= first[k] < first[k + 1];
        }
        chain.log_start = start, chain.sure_stays = sure_stays;
        chain.is_sticky = chain.is_max_plus && find_sure_stays(&chain, sure_stays);
        *stored = chain;
    }
    return stored;
}

size_t hmmseg_chain_bytes(const hmmseg_pattern *pattern, hmmseg_semiring semiring,
                          const double *moves) {
    arena sizes = arena_over(NULL);
    lay_out(&sizes, pattern, semiring, NULL, moves, NULL);
    return sizes.used;
}

const hmmseg_chain *hmmseg_chain_init(void *memory, const hmmseg_pattern *pattern,
                                      hmmseg_semiring semiring, const double *log_start,
                                      const double *moves, hmmseg_interrupt interrupt) {
    arena from = arena_over(memory);
    watch w = {.interrupt = interrupt};
    if (setjmp(w.way_out)) return NULL;
    return lay_out(&from, pattern, semiring, log_start, moves, &w);
}

int hmmseg_chain_may_underflow(const hmmseg_chain *chain) {
    return chain->has_gaps || !chain->safe_moves;
}
