/* The posterior probability of every block of k states. */
#include <math.h>
#include <string.h>

#include "chain.h"

/* Fills `table` [from][to] with the posterior probabilities of one step's moves. */
static void posterior_moves(const hmmseg_pattern *pattern, const double *prior,
                            const double *log_beta, const double *log_onward, double *onward,
                            double *table) {
    size_t n_states = pattern->n_states;
    if (pattern->first) memset(table, 0, n_states * n_states * sizeof *table);
    for (size_t j = 0; j < n_states; j++) onward[j] = exp(log_onward[j]);
    for (size_t i = 0, slot = 0; i < n_states; i++) {
        bool is_in_range = log_beta[i] > -600;
        double scale = is_in_range ? exp(-log_beta[i]) : 0;
        for (size_t end = first_slot(pattern, i + 1); slot < end; slot++) {
            size_t j = target_of(pattern, i, slot);
            double chance = prior[slot] * scale * onward[j];
            if (!is_in_range && log_beta[i] > -(double)INFINITY)
                chance = exp(log(prior[slot]) + log_onward[j] - log_beta[i]);
            table[i * n_states + j] = chance;
        }
    }
}

void hmmseg_block_weights(size_t n_blocks, size_t k, const hmmseg_pattern *pattern,
                          hmmseg_varying moves, const double *log_posterior, const double *log_beta,
                          const double *log_onward, double *work, double *weights) {
    size_t n_states = pattern->n_states, square = n_states * n_states, n_words = 1;
    for (size_t i = 1; i < k; i++) n_words *= n_states;
    double *words = work, *steps = work + n_words; /* the last k - 1 tables, as a ring */
    for (size_t t = 0; t < n_blocks + k - 2; t++) {
        const double *prior = moves.values + (size_t)moves.index[t] * first_slot(pattern, n_states);
        double *last = steps + t % (k - 1) * square;
        posterior_moves(pattern, prior, log_beta + t * n_states, log_onward + t * n_states, words,
                        last);
        if (t < k - 2) continue;

        size_t start = t - (k - 2), per_state = 1; /* words that end in each state */
        for (size_t i = 0; i < n_states; i++) words[i] = exp(log_posterior[start * n_states + i]);
        for (size_t step = start; step < t; step++, per_state *= n_states) {
            const double *table = steps + step % (k - 1) * square;
            for (size_t to = n_states; to-- > 0;) /* in place, so state 0 comes last */
                for (size_t from = 0, word = 0; from < n_states; from++)
                    for (size_t end = word + per_state; word < end; word++)
                        words[to * per_state * n_states + word] =
                            words[word] * table[from * n_states + to];
        }
        for (size_t from = 0, word = 0; from < n_states; from++)
            for (size_t end = word + per_state; word < end; word++)
                for (size_t to = 0; to < n_states; to++)
                    *weights++ = (words[word] * last[from * n_states + to] + 0x1p16) - 0x1p16;
    }
}
