/* Sampling: outcomes from rows of probabilities, and paths from a chain. */
#include <math.h>

#include "chain.h"

void hmmseg_draw(size_t length, size_t n_outcomes, const double *cumulative, const int32_t *rows,
                 const double *uniforms, int32_t *draws) {
    for (size_t t = 0; t < length; t++) {
        const double *row = cumulative + (size_t)rows[t] * n_outcomes;
        /* A binary search without branches, since the outcome is random by design. */
        size_t draw = 0;
        for (size_t left = n_outcomes; left > 1; left -= left / 2)
            draw += (size_t)(row[draw + left / 2 - 1] <= uniforms[t]) * (left / 2);
        draws[t] = (int32_t)draw;
    }
}

/* The slot of the move from a state to itself, or else some other slot of that state. */
static size_t stay_slot(const hmmseg_pattern *pattern, size_t state) {
    size_t slot = first_slot(pattern, state), last = first_slot(pattern, state + 1) - 1;
    if (!pattern->first) return slot + state;
    while (slot < last && (size_t)pattern->targets[slot] < state) slot++;
    return slot;
}

void hmmseg_walk(size_t n_steps, const hmmseg_pattern *pattern, hmmseg_varying moves,
                 const double *log_beta, const double *log_onward, const double *uniforms,
                 int32_t *states) {
    size_t n_states = pattern->n_states, n_slots = first_slot(pattern, n_states);
    for (size_t t = 0; t < n_steps; t++) {
        if (states[t + 1] >= 0) continue;
        const double *values = moves.values + (size_t)moves.index[t] * n_slots;
        size_t from = (size_t)states[t], first = first_slot(pattern, from);
        size_t end = first_slot(pattern, from + 1), slot = stay_slot(pattern, from), drawn = from;
        /* Staying put is tried first, as it mostly ends the search. */
        double left = uniforms[t];
        for (size_t n_tried = 0; n_tried < end - first && left >= 0; n_tried++) {
            size_t to = target_of(pattern, from, slot);
            double chance = values[slot];
            if (log_beta && chance > 0) {
                double tilt = log_onward[t * n_states + to] - log_beta[t * n_states + from];
                chance = tilt < 700 ? chance * exp(tilt) : exp(log(chance) + tilt);
            }
            if (chance > 0) drawn = to, left -= chance;
            slot = slot + 1 < end ? slot + 1 : first;
        }
        states[t + 1] = (int32_t)drawn;
    }
}
