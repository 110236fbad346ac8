/* Laying out a transition matrix, both dense and as edges, in both directions. */
#include "chain.h"

#include <float.h>
#include <math.h>
#include <string.h>

#include "arena.h"

static double no_move(hmmseg_semiring semiring) {
    return semiring == HMMSEG_MAX_PLUS ? -(double)INFINITY : 0.0;
}

static hmmseg_chain survey(size_t n_states, hmmseg_semiring semiring, const double *moves) {
    /* An odd number of cache lines per row keeps rows out of one another's cache sets. */
    hmmseg_chain chain = {.n_states = n_states, .pitch = round_up(n_states, 8) | 8};
    size_t n_faint = 0;
    for (size_t i = 0; i < n_states * n_states; i++) {
        chain.n_edges += moves[i] != no_move(semiring);
        n_faint += (moves[i] > 0) & (moves[i] < SAFE_FACTOR);
    }
    chain.has_gaps = chain.n_edges < n_states * n_states;
    chain.safe_moves = n_faint == 0;
    return chain;
}

static double lead_margin(const hmmseg_chain *chain, hmmseg_semiring semiring, const double *dense) {
    double margin = semiring == HMMSEG_MAX_PLUS ? 0 : 1;
    for (size_t o = 0; o < chain->n_states && !chain->has_gaps; o++, dense += chain->pitch) {
        double least = dense[0], most = dense[0];
        for (size_t i = 1; i < chain->n_states; i++) {
            least = dense[i] < least ? dense[i] : least;
            most = dense[i] > most ? dense[i] : most;
        }
        double spread = semiring == HMMSEG_MAX_PLUS ? least - most : least > 0 ? least / most : 0;
        margin = spread < margin ? spread : margin;
    }
    return semiring == HMMSEG_MAX_PLUS ? margin - 0x1p-30 : margin * 0x1p-50 / (double)chain->n_states;
}

static move_table lay_out_moves(arena *memory, const hmmseg_chain *chain, hmmseg_semiring semiring,
                                const double *moves, int direction) {
    size_t n_states = chain->n_states, pitch = chain->pitch, edge = 0;
    double *dense = carve(memory, (n_states + 1) * pitch, sizeof *dense);
    size_t *first = carve(memory, n_states + 1, sizeof *first);
    int32_t *inputs = carve(memory, chain->n_edges, sizeof *inputs);
    double *values = carve(memory, chain->n_edges, sizeof *values);
    move_table table = {dense, first, inputs, values, 0};
    if (!dense) return table;

    double absent = no_move(semiring);
    for (size_t o = 0; o < n_states; o++) {
        first[o] = edge;
        for (size_t i = 0; i < n_states; i++) {
            double value = moves[direction == FORWARD ? i * n_states + o : o * n_states + i];
            /* Subnormal operands are slow on many processors. The wide route reads the edges. */
            dense[o * pitch + i] = fabs(value) < DBL_MIN ? 0 : value;
            if (value == absent) continue;
            inputs[edge] = (int32_t)i;
            values[edge++] = value;
        }
        for (size_t i = n_states; i < pitch; i++) dense[o * pitch + i] = absent;
    }
    first[n_states] = edge;
    memset(dense + n_states * pitch, 0, pitch * sizeof *dense);
    table.lead_margin = lead_margin(chain, semiring, dense);
    return table;
}

static hmmseg_chain *lay_out(arena *memory, size_t n_states, hmmseg_semiring semiring,
                             const double *log_start, const double *moves) {
    hmmseg_chain chain = survey(n_states, semiring, moves);
    hmmseg_chain *stored = carve(memory, 1, sizeof chain);
    double *start = carve(memory, n_states, sizeof *start);
    chain.moves[FORWARD] = lay_out_moves(memory, &chain, semiring, moves, FORWARD);
    chain.moves[BACKWARD] = lay_out_moves(memory, &chain, semiring, moves, BACKWARD);
    if (stored) {
        for (size_t k = 0; k < n_states; k++) start[k] = log_start[k];
        chain.log_start = start;
        *stored = chain;
    }
    return stored;
}

size_t hmmseg_chain_bytes(size_t n_states, hmmseg_semiring semiring, const double *moves) {
    arena sizes = arena_over(NULL);
    lay_out(&sizes, n_states, semiring, NULL, moves);
    return sizes.used;
}

const hmmseg_chain *hmmseg_chain_init(void *memory, size_t n_states, hmmseg_semiring semiring,
                                      const double *log_start, const double *moves) {
    arena from = arena_over(memory);
    return lay_out(&from, n_states, semiring, log_start, moves);
}
