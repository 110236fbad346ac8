/* A chain as the kernels read it. */
#ifndef HMMSEG_CHAIN_H
#define HMMSEG_CHAIN_H

#include <stdbool.h>

#include "hmmseg.h"

/* A product of three factors that are each at least this large cannot underflow. */
#define SAFE_FACTOR 0x1p-300
#define SAFE_LOG_FACTOR (-207.0)

enum { FORWARD, BACKWARD };

/* The moves seen in one direction: output state o gathers from input states i. */
typedef struct {
    const double *dense;   /* [o][pitch] padded with "no move", then one row of zeros */
    const size_t *first;   /* [K + 1]: output o owns edges first[o] to first[o + 1] */
    const int32_t *inputs; /* [n_edges] */
    const double *values;  /* [n_edges] */
    /* Without gaps, an input that is no more than the best combined with this changes no output. */
    double lead_margin;
} move_table;

struct hmmseg_chain {
    size_t n_states, pitch, n_edges;
    bool has_gaps;   /* some move is forbidden */
    bool safe_moves; /* every allowed move has probability SAFE_FACTOR or more */
    const double *log_start;
    move_table moves[2];
};

#endif
