/* Finding where the best paths to all states merge. */
#include <math.h>
#include <string.h>

#include "chain.h"

typedef struct {
    const int32_t *states; /* NULL if no state is ruled out */
    size_t count;
} leaders;

/* Without gaps, a state far enough behind the best is on no best path. */
static leaders find_leaders(const hmmseg_chain *chain, const double *scores, int32_t *states) {
    size_t count = 0;
    for (size_t k = 0; k < chain->n_states; k++)
        states[count] = (int32_t)k, count += scores[k] >= chain->moves[FORWARD].lead_margin;
    return (leaders){states, count};
}

/* The lowest state on a best path into `next`, or with next = K the best state. K if none is. */
static size_t predecessor(const hmmseg_chain *chain, const double *scores, size_t next,
                          leaders ahead) {
    const move_table *moves = &chain->moves[FORWARD];
    size_t choice = chain->n_states;
    double best = -(double)INFINITY;
    if (next == chain->n_states) {
        for (size_t k = 0; k < chain->n_states; k++)
            if (scores[k] > best) best = scores[k], choice = k;
        return choice;
    }
    size_t first = moves->first[next];
    for (size_t i = 0; i < (ahead.states ? ahead.count : moves->first[next + 1] - first); i++) {
        size_t e = first + (ahead.states ? (size_t)ahead.states[i] : i);
        double score = scores[moves->inputs[e]] + moves->values[e];
        if (score > best) best = score, choice = (size_t)moves->inputs[e];
    }
    return choice;
}

size_t hmmseg_settle(const hmmseg_chain *chain, size_t length, const double *best_scores,
                     int32_t *n_survivors, int32_t next, int32_t *work, int32_t *path) {
    size_t n_states = chain->n_states, count = 0;
    int32_t *survivors = work, *is_taken = work + n_states + 1;
    const leaders all = {NULL, 0};
    memset(is_taken, 0, (n_states + 1) * sizeof *is_taken);
    if (next >= 0) survivors[count++] = next;
    for (size_t k = 0; next < 0 && k <= n_states; k++) survivors[count++] = (int32_t)k;

    for (; length > 0; length--) {
        size_t n_following = count;
        const double *scores = best_scores + (length - 1) * n_states;
        leaders ahead =
            chain->has_gaps ? all : find_leaders(chain, scores, is_taken + n_states + 1);
        count = 0;
        for (size_t i = 0; i < n_following; i++) {
            size_t state = predecessor(chain, scores, (size_t)survivors[i], ahead);
            if (state == n_states || is_taken[state]) continue;
            is_taken[state] = 1;
            survivors[count++] = (int32_t)state;
        }
        for (size_t i = 0; i < count; i++) is_taken[survivors[i]] = 0;
        if (count == 1) break;
        /* Survivors only ever die, so if as many are left here, nothing has changed before. */
        if (n_survivors[length - 1] == (int32_t)count) return 0;
        n_survivors[length - 1] = (int32_t)count;
    }
    for (size_t t = length, state = (size_t)survivors[0]; t-- > 0;) {
        path[t] = (int32_t)state;
        if (t) state = predecessor(chain, best_scores + (t - 1) * n_states, state, all);
    }
    return length;
}
