/* The sliding scan for barriers.
 *
 * A span holds two max-plus matrices over some positions: the best score from each state to each
 * following one, and the same among paths that avoid the given path. Max-plus has no inverse, so
 * the window is kept as a span from each of its early positions to a middle, and one from there. */

#define MARGIN 1e-9
#define LEAST_STATES_TO_PRUNE 12

typedef struct {
    double *highest, *lowest; /* [K] */
    uint32_t *kept;           /* [K] */
} bounds;

/* Leaves out the rows of b whose highest term cannot beat the lowest of another's. */
OUTLINE void multiply_large(size_t n_rows, size_t n, const double *a, const double *b,
                            double *product, bounds rows) {
    bool prunes = n >= LEAST_STATES_TO_PRUNE;
    for (size_t k = 0; prunes && k < n; k++) {
        vec high = load(b + (k + 1) * n - WIDTH), low = high;
        for (size_t j = 0; j + WIDTH < n; j += WIDTH)
            high = vmax(high, load(b + k * n + j)), low = vmin(low, load(b + k * n + j));
        rows.highest[k] = largest_element(high), rows.lowest[k] = -largest_element(-low);
    }
    for (size_t i = 0; i < n_rows; i++, a += n, product += n) {
        inputs_of_lane in = {a, 1, NULL, n};
        if (prunes) {
            vec floors = load(a + n - WIDTH) + load(rows.lowest + n - WIDTH);
            for (size_t k = 0; k + WIDTH < n; k += WIDTH)
                floors = vmax(floors, load(a + k) + load(rows.lowest + k));
            double least = largest_element(floors);
            in.list = rows.kept, in.count = 0;
            for (size_t k = 0; k < n; k++)
                rows.kept[in.count] = (uint32_t)k, in.count += a[k] + rows.highest[k] >= least;
        }
        row_times_matrix(HMMSEG_MAX_PLUS, in, b, n, n, product);
    }
}

INLINE void multiply(size_t n_rows, size_t n, const double *a, const double *b,
                     double *restrict product, bounds rows) {
    if (n > FEW_STATES) {
        multiply_large(n_rows, n, a, b, product, rows);
        return;
    }
    for (size_t i = 0; i < n_rows; i++, product += n) {
        for (size_t j = 0; j < n; j++) product[j] = a[i * n] + b[j];
        for (size_t k = 1; k < n; k++)
            for (size_t j = 0; j < n; j++) {
                double sum = a[i * n + k] + b[k * n + j];
                product[j] = sum > product[j] ? sum : product[j];
            }
    }
}

INLINE void join(size_t n_rows, size_t n, const double *a, const double *b, double *span,
                 bounds rows) {
    multiply(n_rows, n, a, b, span, rows);
    multiply(n_rows, n, a + n_rows * n, b + n * n, span + n_rows * n, rows);
}

/* Scores are taken relative to the given path's, so that one outlier cannot drown the others. */
INLINE void single_span(size_t n, const double *moves, const double *scores, size_t taken,
                        double *span) {
    for (size_t i = 0; i < n; i++)
        for (size_t j = 0; j < n; j++) {
            double score = scores[i] - scores[taken] + moves[i * n + j];
            span[i * n + j] = score;
            span[(n + i) * n + j] = i == taken ? MINUS_INFINITY : score;
        }
}

INLINE bool must_touch(size_t size, const double *span) {
    for (size_t at = 0; at < size; at++)
        if (span[size + at] > span[at] - MARGIN * (1 + 1e-6 * fabs(span[at]))) return false;
    return true;
}

/* A product may run a vector past its end. */
INLINE size_t span_size(size_t n_states) { return 2 * (n_states + 1) * n_states + WIDTH; }

static size_t scan_bytes(size_t n_states, size_t max_length) {
    return (max_length + 8) * span_size(n_states) * sizeof(double);
}

INLINE void slide(size_t n, const double *entries, size_t length, const double *scores,
                  const int32_t *path, size_t max_length, size_t n_starts, void *work,
                  int64_t *stops) {
    size_t entered = (n + 1) * n, size = span_size(n), middle = 0, stop = 0, rebuilt_at = 0;
    double *single = work, *back = single + size, *spare = back + size, *whole = spare + size;
    double *twice = whole + size, *opened = twice + size, *free_span = opened + size;
    double *fronts = free_span + size;
    bounds rows = {free_span, free_span + n, (uint32_t *)(free_span + 2 * n)};
    memcpy(twice, entries, entered * sizeof *twice);
    memcpy(twice + entered, entries, entered * sizeof *twice);

    for (size_t start = 0; start < n_starts; start++) {
        if (start == middle) {
            middle = stop = stop > start ? stop : start + 1, rebuilt_at = start;
            for (size_t t = stop; t-- > start;) {
                double *front = fronts + (t - start) * size;
                single_span(n, entries, scores + t * n, (size_t)path[t],
                            t + 1 < stop ? single : front);
                if (t + 1 < stop) join(n, n, single, front + size, front, rows);
            }
        }
        join(n + 1, n, twice, fronts + (start - rebuilt_at) * size, opened, rows);
        for (stops[start] = -1;; stop++) {
            if (stop > middle) join(n + 1, n, opened, back, whole, rows);
            if (must_touch(entered, stop > middle ? whole : opened)) {
                stops[start] = (int64_t)stop;
                break;
            }
            if (stop == length || stop - start == max_length) break;
            single_span(n, entries, scores + stop * n, (size_t)path[stop],
                        stop > middle ? single : back);
            if (stop == middle) continue;
            join(n, n, back, single, spare, rows);
            memcpy(back, spare, 2 * n * n * sizeof *back);
        }
    }
}

static void scan(size_t n_states, const double *entries, size_t length, const double *scores,
                 const int32_t *path, size_t max_length, size_t n_starts, void *work,
                 int64_t *stops) {
#define SCAN(n) slide(n, entries, length, scores, path, max_length, n_starts, work, stops)
    if (n_states == 2) SCAN(2);
    else if (n_states == 3) SCAN(3);
    else if (n_states == 4) SCAN(4);
    else SCAN(n_states);
}
