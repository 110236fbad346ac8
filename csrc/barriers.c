/* The sliding scan for barriers.
 *
 * A span holds two max-plus matrices over some positions: the best score from each state to each
 * following one, and the same among paths that avoid the given path. Max-plus has no inverse, so
 * the window is kept as a span from each of its early positions to a middle, and one from there. */
#include <math.h>
#include <string.h>

#include "chain.h"
#include "compiler.h"

#define MARGIN 1e-9

INLINE void multiply(size_t n_rows, size_t n, const double *a, const double *b,
                     double *restrict product) {
    for (size_t i = 0; i < n_rows; i++, product += n) {
        for (size_t j = 0; j < n; j++) product[j] = a[i * n] + b[j];
        for (size_t k = 1; k < n; k++)
            for (size_t j = 0; j < n; j++) {
                double sum = a[i * n + k] + b[k * n + j];
                product[j] = sum > product[j] ? sum : product[j];
            }
    }
}

INLINE void join(size_t n_rows, size_t n, const double *a, const double *b, double *span) {
    multiply(n_rows, n, a, b, span);
    multiply(n_rows, n, a + n_rows * n, b + n * n, span + n_rows * n);
}

/* Scores are taken relative to the given path's, so that one outlier cannot drown the others. */
INLINE void single_span(size_t n, const double *moves, const double *scores, size_t taken,
                        double *span) {
    for (size_t i = 0; i < n; i++)
        for (size_t j = 0; j < n; j++) {
            double score = scores[i] - scores[taken] + moves[i * n + j];
            span[i * n + j] = score;
            span[(n + i) * n + j] = i == taken ? -(double)INFINITY : score;
        }
}

INLINE bool must_touch(size_t size, const double *span) {
    for (size_t at = 0; at < size; at++)
        if (span[size + at] > span[at] - MARGIN * (1 + 1e-6 * fabs(span[at]))) return false;
    return true;
}

size_t hmmseg_scan_bytes(size_t n_states, size_t max_length) {
    return (max_length + 7) * 2 * (n_states + 1) * n_states * sizeof(double);
}

INLINE void scan(size_t n, const double *entries, size_t length, const double *scores,
                 const int32_t *path, size_t max_length, size_t n_starts, void *work,
                 int64_t *stops) {
    size_t entered = (n + 1) * n, size = 2 * entered, middle = 0, stop = 0, rebuilt_at = 0;
    double *single = work, *back = single + size, *spare = back + size, *whole = spare + size;
    double *twice = whole + size, *opened = twice + size, *fronts = opened + size;
    memcpy(twice, entries, entered * sizeof *twice);
    memcpy(twice + entered, entries, entered * sizeof *twice);

    for (size_t start = 0; start < n_starts; start++) {
        if (start == middle) {
            middle = stop = stop > start ? stop : start + 1, rebuilt_at = start;
            for (size_t t = stop; t-- > start;) {
                double *front = fronts + (t - start) * size;
                single_span(n, entries, scores + t * n, (size_t)path[t],
                            t + 1 < stop ? single : front);
                if (t + 1 < stop) join(n, n, single, front + size, front);
            }
        }
        join(n + 1, n, twice, fronts + (start - rebuilt_at) * size, opened);
        for (stops[start] = -1;; stop++) {
            if (stop > middle) join(n + 1, n, opened, back, whole);
            if (must_touch(entered, stop > middle ? whole : opened)) {
                stops[start] = (int64_t)stop;
                break;
            }
            if (stop == length || stop - start == max_length) break;
            single_span(n, entries, scores + stop * n, (size_t)path[stop],
                        stop > middle ? single : back);
            if (stop == middle) continue;
            join(n, n, back, single, spare);
            memcpy(back, spare, 2 * n * n * sizeof *back);
        }
    }
}

void hmmseg_scan(size_t n_states, const double *entries, size_t length, const double *scores,
                 const int32_t *path, size_t max_length, size_t n_starts, void *work,
                 int64_t *stops) {
#define SCAN(n) scan(n, entries, length, scores, path, max_length, n_starts, work, stops)
    if (n_states == 2) SCAN(2);
    else if (n_states == 3) SCAN(3);
    else if (n_states == 4) SCAN(4);
    else SCAN(n_states);
}
