/* Running the lanes of a forward recursion from guesses, and repairing them.
 *
 * The first lane starts from the true boundary and the others from a guess. Then each lane is run
 * again from where its neighbour ended, until it meets its own earlier checkpoint. From there on
 * the earlier results stand. Boundaries and checkpoints are rows of logs. */

typedef enum { DONE, OUT_OF_RANGE, NEVER_MET } outcome;

typedef struct {
    void (*load)(run *, const vec *logs);
    bool (*advance)(run *, const void *output); /* the current tile; false if out of range */
    void (*save)(run *, vec *logs);
    double tolerance;
} recursion;

INLINE size_t row_width(const run *r) { return r->lanes > 1 ? LANES : WIDTH; }

/* Sets one lane of a row of logs; NULL gives equal weights. */
static void set_lane(const run *r, vec *row, size_t lane, const double *logs) {
    for (size_t k = 0; k < r->n_states; k++) {
        if (r->lanes == 1) row[k] = splat(logs ? logs[k] : 0);
        else ((double *)row)[k * LANES + lane] = logs ? logs[k] : 0;
    }
}

static void set_all_lanes(const run *r, vec *row, const double *logs) {
    shape s = shape_of(r);
    EACH_STATE(s, k)
        EACH_VECTOR(s, u) row[k * VECTORS(s) + u] = splat(logs ? logs[k] : 0);
}

static void get_lane(const run *r, const vec *row, size_t lane, double *logs) {
    for (size_t k = 0; k < r->n_states; k++)
        logs[k] = ((const double *)row)[k * row_width(r) + lane];
}

/* Hands each lane's logs to its neighbour in `direction`; the lane left over gets `edge`. */
static void pass_along(const run *r, int direction, const vec *from, const double *edge, vec *to) {
    size_t ahead = direction == FORWARD;
    for (size_t k = 0; k < r->n_states; k++)
        memmove((double *)to + k * LANES + ahead, (const double *)from + k * LANES + !ahead,
                (LANES - 1) * sizeof(double));
    set_lane(r, to, ahead ? 0 : LANES - 1, edge);
}

static size_t count_unmet_lanes(const run *r, const vec *a, const vec *b, double tolerance) {
    size_t n_unmet = 0;
    for (size_t u = 0; u < 2; u++) {
        vec unmet = splat(0);
        for (size_t at = u; at < 2 * r->n_states; at += 2) {
            /* A log far below 0 carries rounding error in proportion to its size. */
            vec high = vmax(a[at], b[at]), gap = high - vmin(a[at], b[at]);
            unmet = pick(less(tolerance * (1 - high * 0x1p-9), gap), splat(1), unmet);
        }
        n_unmet += (size_t)total(unmet);
    }
    return n_unmet;
}

INLINE vec *checkpoint(const run *r, size_t tile) {
    return r->checkpoints + tile * 2 * r->n_states;
}

/* Lanes mostly meet soon, so later tiles seldom need a checkpoint. */
INLINE bool has_checkpoint(const run *r, size_t tile) {
    return tile + 1 == r->n_tiles || (r->lanes > 1 && (tile < 8 || tile % 4 == 3));
}

static outcome repair_lanes(run *r, const recursion *steps, const void *output,
                            const double *enter) {
    vec *logs = r->work->boundary;
    size_t n_unmet = LANES, tolerated;
    r->tiles_to_meet = 0;
    do {
        /* Unless each round settles half the lanes, one stretch run alone is quicker. */
        tolerated = n_unmet / 2;
        pass_along(r, FORWARD, checkpoint(r, r->n_tiles - 1), enter, logs);
        steps->load(r, logs);
        for (size_t tile = 0; tile < r->n_tiles; tile++) {
            seek_tile(r, tile);
            if (!steps->advance(r, output)) return OUT_OF_RANGE;
            r->tiles_to_meet++;
            if (!has_checkpoint(r, tile)) continue;
            steps->save(r, logs);
            n_unmet = count_unmet_lanes(r, logs, checkpoint(r, tile), steps->tolerance);
            memcpy(checkpoint(r, tile), logs, 2 * r->n_states * sizeof(vec));
            if (n_unmet == 0) return DONE;
        }
    } while (n_unmet <= tolerated);
    return NEVER_MET;
}

/* Takes the run from `enter` to `next_enter`, in lanes if they meet and else as one stretch.
 * Returns false if `steps` ran out of range. */
static bool sweep_forward(run *r, const recursion *steps, const void *output, const double *enter,
                          double *next_enter) {
    for (;;) {
        set_all_lanes(r, r->work->boundary, NULL);
        set_lane(r, r->work->boundary, 0, enter);
        steps->load(r, r->work->boundary);
        for (size_t tile = 0; tile < r->n_tiles; tile++) {
            seek_tile(r, tile);
            if (!steps->advance(r, output)) return false;
            if (has_checkpoint(r, tile)) steps->save(r, checkpoint(r, tile));
        }
        outcome repair = r->lanes > 1 ? repair_lanes(r, steps, output, enter) : DONE;
        if (repair == OUT_OF_RANGE) return false;
        if (repair == DONE) break;
        set_lanes(r, 1);
    }
    get_lane(r, checkpoint(r, r->n_tiles - 1), r->lanes - 1, next_enter);
    return true;
}
