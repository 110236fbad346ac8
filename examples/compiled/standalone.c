/* The C library without Python. On each instruction set, it checks the kernels against the
 * textbook recursions. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "hmmseg.h"

enum { N = 5003, MOST_STATES = 37 };

static double moves[MOST_STATES * MOST_STATES], log_moves[MOST_STATES * MOST_STATES];
static double log_start[MOST_STATES], scores[N * MOST_STATES], table[N * MOST_STATES];
static int32_t path[N];

static double uniform(void) { return (rand() + 1.0) / (RAND_MAX + 1.0); }

/* Max-plus wants its start and move scores as multiples of 2^-36. */
static double on_grid(double score) { return ldexp(round(ldexp(score, 36)), -36); }

static void invent(size_t k) {
    for (size_t i = 0; i < k; i++) {
        double total = 0;
        for (size_t j = 0; j < k; j++) total += moves[i * k + j] = uniform() + (i == j ? 9 : 0);
        for (size_t j = 0; j < k; j++)
            log_moves[i * k + j] = on_grid(log(moves[i * k + j] /= total));
        log_start[i] = on_grid(-log((double)k));
    }
    for (size_t i = 0; i < N * k; i++) scores[i] = 2 * log(uniform());
}

/* The log of the sum over paths, or of the best one. `last` gets the final filter. */
static double textbook(size_t k, int is_sum, double *last) {
    double logs[MOST_STATES], next[MOST_STATES], total = 0;
    for (size_t j = 0; j < k; j++) next[j] = log_start[j];
    for (size_t t = 0; t < N; t++) {
        double top = -(double)INFINITY, sum = 0;
        for (size_t j = 0; j < k; j++) top = fmax(top, logs[j] = next[j] + scores[t * k + j]);
        for (size_t j = 0; j < k; j++) sum += last[j] = exp(logs[j] - top);
        total += top += is_sum ? log(sum) : 0;
        for (size_t j = 0; j < k; j++) {
            double best = -(double)INFINITY, weight = 0;
            for (size_t i = 0; i < k; i++) {
                best = fmax(best, logs[i] - top + log_moves[i * k + j]);
                weight += exp(logs[i] - top) * moves[i * k + j];
            }
            next[j] = is_sum ? log(weight) : best;
        }
        for (size_t j = 0; j < k; j++) last[j] /= sum;
    }
    return total;
}

static int agrees(const hmmseg_kernels *kernels, size_t k) {
    hmmseg_pattern dense = {k, NULL, NULL};
    hmmseg_interrupt never = {NULL, NULL};
    void *best = malloc(hmmseg_chain_bytes(&dense, HMMSEG_MAX_PLUS, log_moves));
    void *sums = malloc(hmmseg_chain_bytes(&dense, HMMSEG_SUM_PRODUCT, moves));
    hmmseg_model model = hmmseg_model_of(
        kernels, hmmseg_chain_init(best, &dense, HMMSEG_MAX_PLUS, log_start, log_moves, never),
        hmmseg_chain_init(sums, &dense, HMMSEG_SUM_PRODUCT, log_start, moves, never),
        (hmmseg_source){.kind = HMMSEG_SCORES, .width = 1});
    void *work = malloc(model.work_bytes(&model, N));
    double log_likelihood, last[MOST_STATES];
    int is_right =
        model.viterbi(&model, scores, N, path, work) == HMMSEG_POSSIBLE &&
        model.posterior(&model, scores, N, table, &log_likelihood, work) == HMMSEG_POSSIBLE;
    free(work), free(sums), free(best);
    if (!is_right) return 0;

    double reached = 0;
    for (size_t t = 0; t < N; t++) {
        size_t state = (size_t)path[t];
        reached += scores[t * k + state];
        reached += t ? log_moves[(size_t)path[t - 1] * k + state] : log_start[state];
    }
    return fabs(reached - textbook(k, 0, last)) < 1e-7 &&
           fabs(log_likelihood - textbook(k, 1, last)) < 1e-8 &&
           fabs(table[(N - 1) * k] - last[0]) < 1e-9;
}

int main(void) {
    const size_t sizes[] = {1, 2, 3, 4, 9, MOST_STATES};
    for (int isa = HMMSEG_SCALAR; isa <= HMMSEG_AVX512; isa++) {
        const hmmseg_kernels *kernels = hmmseg_kernels_for((hmmseg_isa)isa);
        for (size_t i = 0; kernels && i < sizeof sizes / sizeof *sizes; i++) {
            invent(sizes[i]);
            if (!agrees(kernels, sizes[i])) return printf("%s is wrong\n", kernels->name), 1;
        }
        if (kernels) printf("%s agrees\n", kernels->name);
    }
    return 0;
}
