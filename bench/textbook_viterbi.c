/* The Viterbi algorithm as textbooks give it, for 1-D Gaussians: a yardstick. */
#include <stddef.h>
#include <stdint.h>

/* `terms` is [K][3]: the mean, -1 / (2 variance) and the log density at the mean. `best` is [2K],
 * and starts with the log start law. */
void viterbi(size_t n, size_t n_states, const double *x, const double *terms,
             const double *log_moves_into, double *best, int32_t *pointers, int32_t *path) {
    double *next = best + n_states;
    for (size_t t = 0; t < n; t++) {
        for (size_t j = 0; j < n_states; j++) {
            double top = t ? best[0] + log_moves_into[j * n_states] : best[j];
            int32_t from = 0;
            for (size_t i = 1; t && i < n_states; i++) {
                double score = best[i] + log_moves_into[j * n_states + i];
                if (score > top) top = score, from = (int32_t)i;
            }
            double deviation = x[t] - terms[3 * j];
            next[j] = top + deviation * deviation * terms[3 * j + 1] + terms[3 * j + 2];
            pointers[t * n_states + j] = from;
        }
        double *swapped = best;
        best = next, next = swapped;
    }
    path[n - 1] = 0;
    for (size_t j = 1; j < n_states; j++)
        if (best[j] > best[path[n - 1]]) path[n - 1] = (int32_t)j;
    for (size_t t = n - 1; t > 0; t--) path[t - 1] = pointers[t * n_states + (size_t)path[t]];
}
