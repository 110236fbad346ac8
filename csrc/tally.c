/* The sufficient statistics of a given path, a run of one state at a time. */
#include <math.h>
#include <string.h>

#include "chain.h"

static void count_move(const hmmseg_pattern *pattern, size_t from, size_t to, double count,
                       double *moves) {
    size_t slot = first_slot(pattern, from) + (pattern->first ? 0 : to);
    if (pattern->first) {
        for (size_t left = first_slot(pattern, from + 1) - slot; left > 1; left -= left / 2)
            if ((size_t)pattern->targets[slot + left / 2] <= to) slot += left / 2;
        if ((size_t)pattern->targets[slot] != to) return;
    }
    moves[slot] += count;
}

/* `sums` are the count, and the first two powers of the distances from the first value seen. */
static void add_values(const double *values, size_t count, size_t stride, double *origin,
                       double *sums) {
    double n_present = 0, first = 0, second = 0;
    for (size_t t = 0; t < count && isnan(*origin); t++) *origin = values[t * stride];
    for (size_t t = 0; t < count; t++) {
        double distance = values[t * stride] - *origin;
        if (!isnan(distance)) n_present++, first += distance, second += distance * distance;
    }
    sums[0] += n_present, sums[1] += first, sums[2] += second;
}

static void add_run(const hmmseg_source *source, size_t n_states, size_t state, size_t start,
                    size_t stop, double *origins, double *statistics) {
    size_t width = source->width;
    for (size_t t = start; source->kind == HMMSEG_TABLE && t < stop; t++)
        statistics[symbol_at(source, t) * n_states + state]++;
    for (size_t c = 0; source->kind == HMMSEG_GAUSSIAN && c < width; c++)
        add_values((const double *)source->data + start * width + c, stop - start, width,
                   origins + state * width + c, statistics + 3 * (state * width + c));
}

void hmmseg_tally(const hmmseg_pattern *pattern, const hmmseg_block *block, const int32_t *path,
                  double *work, double *visits, double *moves, double *statistics) {
    size_t n_states = pattern->n_states, n_closed = 0;
    size_t n_moments = block->source.kind == HMMSEG_GAUSSIAN ? n_states * block->source.width : 0;
    for (size_t i = 0; i < n_moments; i++) work[i] = (double)NAN;
    for (size_t start = 0, stop; start < block->length; start = stop) {
        size_t end = n_closed < block->n_stops ? (size_t)block->stops[n_closed] : block->length;
        size_t state = (size_t)path[start];
        for (stop = start + 1; stop < end && path[stop] == path[start];) stop++;
        visits[state] += (double)(stop - start);
        count_move(pattern, state, state, (double)(stop - start - 1), moves);
        if (stop == end && n_closed < block->n_stops) n_closed++;
        else count_move(pattern, state, (size_t)path[stop], 1, moves);
        add_run(&block->source, n_states, state, start, stop, work, statistics);
    }
    for (size_t i = 0; i < n_moments; i++, statistics += 3) {
        if (statistics[0] == 0) continue;
        double offset = statistics[1] / statistics[0];
        statistics[2] = fmax(statistics[2] - offset * statistics[1], 0);
        statistics[1] = work[i] + offset;
    }
}
