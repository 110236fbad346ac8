/* How a kernel walks over a block.
 *
 * A run is a range of positions, cut into LANES equal stretches that advance side by side, or
 * left as one stretch. It is taken a tile at a time. A tile has up to TILE items: item
 * step * lanes + lane is that step of that stretch. A plane holds one number per state and item,
 * as [K][PITCH], so all that is not a recursion is plain vector work over items, whatever K is.
 * A row holds one number per state and lane, and is what a recursion carries from step to step. */

#define LANES (2 * WIDTH) /* two vectors in flight hide each other's latency */
#define TILE 256
#define PITCH (TILE + 8) /* keeps the states of one item out of one another's cache sets */
#define LONG_RUN 8192    /* from here, each lane's part of a table is whole cache lines */
/* Up to here K is a compile-time constant, and rows live in registers. */
#define FEW_STATES (WIDTH >= 4 ? 8 : 4)
#define FEW_IN_ONE_LANE (WIDTH >= 4 ? 6 : 4) /* past this, a vector of states is quicker */

typedef struct {
    size_t item, sequence;
} mark;

/* LANES pieces of memory. */
typedef struct {
    uintptr_t first;
    size_t stride, bytes;
} strips;

/* What sum-product carries besides its rows. */
typedef struct {
    vec peak[2];   /* the largest weight before the move */
    vec scale[2];  /* applied at the next step */
    vec offset[2]; /* with `shift`: the likelihood taken out is exp(offset) * 2^shift */
    vec shift[2];
    vec lowest_output, lowest_nonzero_input, lowest_peak;
} gauges;

/* Memory that is reused from tile to tile. Rows and planes have room for wide numbers. */
typedef struct {
    vec *carried, *weighted, *start, *boundary, *guess; /* rows */
    double *product;                                    /* [WIDTH][chain pitch] */
    vec *lane_moves;        /* [slots][2]: the current moves, if they change with time */
    const double *move_row; /* the same for a single stretch */
    double *lead_words;
    uint32_t *leaders;    /* [K] */
    size_t steps_to_wait; /* before looking for leaders again */
    double *scores, *recorded, *beta, *onward, *posterior, *outgoing, *pinned; /* planes */
    double *columns;               /* [source width][PITCH] */
    double *deviations;            /* [source width + 1][PITCH] */
    double *components;            /* [n_components][PITCH] */
    double *totals;                /* [n_components] */
    double *peaks;                 /* [TILE]: the log of what densities were divided by */
    double *spare;                 /* [TILE] */
    double *closes;                /* [TILE]: 1 where an item is the last of its sequence, else 0 */
    double *closed;                /* [TILE]: the log-likelihood gathered when it closed */
    bool *step_closes, has_closes; /* the latter if any of the former may be true */
    mark *marks;
    const double **rows; /* [TILE] */
    watch watch;
} scratch;

typedef struct {
    const hmmseg_chain *chain;
    const hmmseg_block *block;
    scratch *work;
    size_t n_states, first, length, n_tiles;
    size_t lanes, stretch;
    bool is_wide, is_floored, is_varying;
    bool has_gaps;        /* a move may leave a state with no weight */
    bool may_fade;        /* or with very little */
    bool may_lead;        /* steps may be taken from the leading states alone */
    bool is_steady;       /* weights need only be rescaled now and then */
    bool tapes_filter;    /* the tape has the weights after each observation, not before */
    bool tapes_densities; /* else the way back computes them again */
    bool tapes_pointers;  /* of max-plus: in place of scores */
    double floor;
    size_t few_states; /* K, if it is to be a compile-time constant; else 0 */

    /* The current tile. Item i is at position base + offsets[i] of the block. Items from `count`
     * to `padded` fill the last vectors; they repeat a real item. */
    size_t tile, steps, count, padded, base, n_marks;
    uint32_t *offsets;
    size_t next_stop[LANES];
    bool is_going_back, reads_back;
    bool safe_densities; /* each is zero by the model, or SAFE_FACTOR of the largest or more */

    gauges gauges;
    double *tape;         /* per tile, the planes that the way back needs; may be NULL */
    double *table;        /* the [length][K] output that this pass writes, if any */
    strips wanted[3];     /* of the tape, the data and that table, by the next tile */
    vec *checkpoints;     /* per tile, the row of logs at its end */
    double *open_parts;   /* per tile and lane, the log-likelihood since a sequence last closed */
    bool *safe_tiles;     /* per tile, safe_densities */
    size_t tiles_to_meet; /* how long the lanes took to forget their guesses */
    double lowest_score;  /* of max-plus: of a step's best sum, or of the path at any step */
    size_t impossible_at; /* SIZE_MAX if nowhere */
} run;

/* Passed by value to inlined code, so that each use is compiled for its own constants. */
typedef struct {
    size_t n_states;
    bool is_few, has_lanes, is_wide;
} shape;

#define VECTORS(s) ((size_t)((s).has_lanes ? 2 : 1))
#define EACH_VECTOR(s, u) for (size_t u = 0; u < VECTORS(s); u++)
#define EACH_STATE(s, k) for (size_t k = 0; k < (s).n_states; k++)
#define EACH_ITEM_VECTOR(r, i) for (size_t i = 0, end_ = (r)->padded; i < end_; i += WIDTH)

#define IF_FEW(count, most, r, s, lanes, wide_numbers, statement) \
    if (count <= (most) && (r)->few_states == count) {            \
        const shape s = {count, true, lanes, wide_numbers};       \
        statement;                                                \
    } else

/* Runs `statement` with `s` a shape, in which K is a constant if it is at most `most`. */
#define WITH_UP_TO(most, r, s, lanes, wide_numbers, statement)       \
    IF_FEW(2, most, r, s, lanes, wide_numbers, statement)            \
    IF_FEW(3, most, r, s, lanes, wide_numbers, statement)            \
    IF_FEW(4, most, r, s, lanes, wide_numbers, statement)            \
    IF_FEW(5, most, r, s, lanes, wide_numbers, statement)            \
    IF_FEW(6, most, r, s, lanes, wide_numbers, statement)            \
    IF_FEW(7, most, r, s, lanes, wide_numbers, statement)            \
    IF_FEW(8, most, r, s, lanes, wide_numbers, statement) {          \
        const shape s = {(r)->n_states, false, lanes, wide_numbers}; \
        statement;                                                   \
    }

#define WITH_STATES(r, s, lanes, wide_numbers, statement) \
    {WITH_UP_TO(4, r, s, lanes, wide_numbers, statement)}

/* The same for a recursion, which also needs to know the layout. */
#define WITH_SHAPE(r, s, wide_numbers, statement)                                            \
    if ((r)->lanes > 1) {                                                                    \
        WITH_UP_TO(wide_numbers ? 4 : FEW_STATES, r, s, true, wide_numbers, statement)       \
    } else {                                                                                 \
        WITH_UP_TO(wide_numbers ? 4 : FEW_IN_ONE_LANE, r, s, false, wide_numbers, statement) \
    }

INLINE shape shape_of(const run *r) {
    return (shape){r->n_states, false, r->lanes > 1, r->is_wide};
}

INLINE size_t plane_size(const run *r) { return r->n_states * PITCH; }

INLINE size_t taped_per_tile(const run *r) {
    if (r->tapes_pointers) return ((r->n_states + 7) / 8 + 1) * PITCH;
    return (r->is_wide || r->tapes_densities ? 2 : 1) * plane_size(r);
}

/* Whether following the edges is less work than the dense product. */
INLINE bool is_sparse(const hmmseg_chain *chain, bool has_lanes) {
    return chain->n_edges * (has_lanes ? 3 : 3 * WIDTH) < chain->n_states * chain->n_states;
}

INLINE size_t smaller(size_t a, size_t b) { return a < b ? a : b; }

/* ---- Rows: [K][VECTORS], then the exponents if wide. One stretch fills its whole vector. ---- */

INLINE size_t row_size(shape s) { return s.n_states * VECTORS(s); }

INLINE size_t n_parts(shape s) { return s.is_wide ? 2 : 1; }

INLINE wide get_wide(shape s, const vec *row, size_t at) {
    return (wide){row[at], row[row_size(s) + at]};
}

INLINE void put_wide(shape s, vec *row, size_t at, wide value) {
    row[at] = value.mantissa;
    row[row_size(s) + at] = value.exponent;
}

INLINE void copy_row(shape s, vec *to, const vec *from) {
    for (size_t i = 0; i < n_parts(s) * row_size(s); i++) to[i] = from[i];
}

INLINE vec load_step(shape s, const double *items, size_t step, size_t u) {
    return s.has_lanes ? load(items + step * LANES + u * WIDTH) : splat(items[step]);
}

INLINE void store_step(shape s, double *items, size_t step, size_t u, vec v) {
    if (s.has_lanes) store(items + step * LANES + u * WIDTH, v);
    else items[step] = ELEMENT(v, 0);
}

INLINE void record_row(shape s, double *plane, size_t step, const vec *row) {
    for (size_t k = 0; k < n_parts(s) * s.n_states; k++)
        EACH_VECTOR(s, u) store_step(s, plane + k * PITCH, step, u, row[k * VECTORS(s) + u]);
}

INLINE mask closing_lanes(shape s, const run *r, size_t step, size_t u) {
    return less(splat(0), load_step(s, r->work->closes, step, u));
}

/* Puts the start law into the lanes of `row` whose sequences end at `step`. */
INLINE void restart_lanes(shape s, const run *r, size_t step, vec *row) {
    EACH_VECTOR(s, u) {
        mask closing = closing_lanes(s, r, step, u);
        for (size_t k = 0; k < n_parts(s) * s.n_states; k++) {
            size_t at = k * VECTORS(s) + u;
            row[at] = pick(closing, r->work->start[at], row[at]);
        }
    }
}

/* The best score among the states whose `log_weights` are not -inf. */
INLINE vec best_reachable(shape s, const vec *log_weights, const double *scores, size_t step,
                          size_t u) {
    vec best = splat(MINUS_INFINITY);
    EACH_STATE(s, k) {
        vec weight = log_weights[k * VECTORS(s) + u];
        best = vmax(best,
                    pick(is_forbidden(weight), weight, load_step(s, scores + k * PITCH, step, u)));
    }
    return best;
}

/* A guess allows every state, so a lane that dies under one dies no later in truth: the least
 * position noted by any pass is the true one. */
OUTLINE void note_impossible(run *r, size_t step, size_t u, vec best) {
    for (size_t i = 0; i < smaller(WIDTH, r->lanes); i++)
        if (ELEMENT(best, i) == MINUS_INFINITY) {
            size_t item = step * r->lanes + u * WIDTH + i;
            r->impossible_at = smaller(r->impossible_at, r->base + r->offsets[item]);
        }
}

/* ---- Planes ---- */

INLINE wide load_wide(const run *r, const double *plane, size_t at) {
    return (wide){load(plane + at), r->is_wide ? load(plane + plane_size(r) + at) : splat(0)};
}

/* Gives the padding of a plane that a recursion wrote the values of the last real item. */
static void pad_plane(const run *r, double *plane) {
    if (r->count == r->padded) return;
    for (size_t k = 0; k < n_parts(shape_of(r)) * r->n_states; k++)
        for (size_t i = r->count; i < r->padded; i++)
            plane[k * PITCH + i] = plane[k * PITCH + r->count - 1];
}
