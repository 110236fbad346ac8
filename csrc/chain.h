/* A chain as the kernels read it. */
#ifndef HMMSEG_CHAIN_H
#define HMMSEG_CHAIN_H

#include <stdbool.h>

#include "hmmseg.h"

/* A product of three factors that are each at least this large cannot underflow. */
#define SAFE_FACTOR 0x1p-300
#define SAFE_LOG_FACTOR (-207.0)

/* Weights that shrink by no more than this need not be rescaled at every step. */
#define STEADY_FACTOR 0x1p-40
#define STEADY_SCORE (-28.0)

/* On the floored route every state gets at least this share of the largest weight. */
#define FLOOR 0x1p-700
#define RAISED_FLOOR 0x1p-620
#define SCORE_FLOOR (-200.0) /* the same for max-plus, at checkpoints */

/* With fewer than one move in this many allowed, no kernel wants the dense matrix. */
#define SPARSEST_DENSE 24

enum { FORWARD, BACKWARD };

/* The moves seen in one direction: output state o gathers from input states i. An edge is a slot
 * whose move is allowed. */
typedef struct {
    const size_t *first;   /* [K + 1]: output o owns edges first[o] to first[o + 1] */
    const int32_t *inputs; /* [n_edges], rising within each output */
    const uint32_t *slots; /* [n_edges] */
    const double *values;  /* [n_edges] */

    const double *dense; /* [o][pitch] padded with "no move", then one row of zeros; may be NULL */
    /* Without gaps, an input that is at most the best combined with the first changes no output,
     * and in max-plus with the second none but its own. */
    double lead_margin, leaving_margin;
    /* NULL unless each move to another state is jumps[i], if jumps_by_input, or else jumps[o]. */
    const double *jumps;
    bool jumps_by_input;
} move_table;

struct hmmseg_chain {
    size_t n_states, pitch, n_edges, n_slots;
    bool is_max_plus;
    bool enters_all; /* some move leads to each state */
    bool has_gaps;   /* some move is forbidden */
    bool safe_moves; /* every allowed move has probability SAFE_FACTOR or more */
    bool is_steady;  /* every move is at least STEADY_FACTOR, or from STEADY_SCORE to 0 */
    const double *log_start;
    /* [K], for max-plus: a state whose score is above this is its own best predecessor. */
    const double *sure_stays;
    bool is_sticky; /* those levels are well below 0 */
    move_table moves[2];
};

/* K terms that are each this share of a sum do not reach its last digits. */
static inline double negligible_share(const hmmseg_chain *chain) {
    return 0x1p-50 / (double)chain->n_states;
}

static inline size_t first_slot(const hmmseg_pattern *pattern, size_t from) {
    return pattern->first ? (size_t)pattern->first[from] : from * pattern->n_states;
}

static inline size_t target_of(const hmmseg_pattern *pattern, size_t from, size_t slot) {
    return pattern->first ? (size_t)pattern->targets[slot] : slot - from * pattern->n_states;
}

static inline size_t symbol_at(const hmmseg_source *source, size_t position) {
    uint64_t symbol = source->symbol_bytes == 1   ? ((const uint8_t *)source->data)[position]
                      : source->symbol_bytes == 4 ? ((const uint32_t *)source->data)[position]
                                                  : ((const uint64_t *)source->data)[position];
    return (size_t)(symbol < source->width ? symbol : source->width - 1);
}

#endif
