/* Filling a plane with the current tile's log densities, or with its densities. */

static void load_columns(const run *r) {
    read_table(r, r->block->source.data, r->block->source.width, r->work->columns);
}

/* Points work->rows at each item's row of the table. */
static void locate_rows(const run *r) {
    const hmmseg_source source = r->block->source;
    const double **rows = r->work->rows;
    const uint32_t *offsets = r->offsets;
    size_t n_states = r->n_states, base = r->base, count = r->count;
    for (size_t i = 0; i < count; i++)
        rows[i] = source.parameters + symbol_at(&source, base + offsets[i]) * (2 * n_states + 1);
    for (size_t i = count; i < r->padded; i++) rows[i] = rows[count - 1];
}

INLINE void gather_plane(const run *r, size_t first_column, size_t n_columns, double *plane) {
    EACH_ITEM_VECTOR(r, i) {
        const double *rows[WIDTH];
        for (size_t j = 0; j < WIDTH; j++) rows[j] = r->work->rows[i + j] + first_column;
        gather_rows(rows, n_columns, plane + i, PITCH);
    }
}

/* The fallback does these operations in this order, unfused, so that both round alike. */
INLINE void add_gaussian_column(const run *r, const double *column, const double *parameters,
                                bool is_first, double *scores) {
    vec mean = splat(parameters[0]), slope = splat(parameters[1]), peak = splat(parameters[2]);
    EACH_ITEM_VECTOR(r, i) {
        vec x = load(column + i), z = (x - mean) * slope;
        vec term = pick(equal(x, x), peak - z * z, splat(0));
        store(scores + i, is_first ? term : load(scores + i) + term);
    }
}

/* Far enough out, the widest states score alike though their means differ, as with a fill value of
 * 1e20. Such a value is made infinite, so that it is refused. */
static void bar_far_values(const run *r, const double *parameters, double *column) {
    size_t stride = 3 * r->block->source.width;
    double slope = (double)INFINITY, low = slope, high = -slope, centre = 0;
    bool is_shared = false;
    for (size_t k = 0; k < r->n_states; k++) {
        const double *p = parameters + k * stride;
        low = p[0] < low ? p[0] : low, high = p[0] > high ? p[0] : high;
        if (p[1] < slope) slope = p[1], centre = p[0], is_shared = false;
        is_shared |= p[1] == slope && p[0] != centre;
    }
    if (!is_shared) return;
    vec reach = splat(0x1p46 * (high - low + 1 / slope));
    EACH_ITEM_VECTOR(r, i) {
        vec x = load(column + i), distance = vmax(x - centre, centre - x);
        store(column + i, pick(less(reach, distance), splat((double)INFINITY), x));
    }
}

static void fill_unpinned_scores(const run *r, double *plane) {
    const hmmseg_source *source = &r->block->source;
    if (source->kind == HMMSEG_SCORES) {
        read_table(r, source->data, r->n_states, plane);
        return;
    }
    if (source->kind == HMMSEG_TABLE) {
        locate_rows(r);
        WITH_STATES(r, s, false, false, gather_plane(r, 0, s.n_states, plane))
        return;
    }
    load_columns(r);
    for (size_t c = 0; c < source->width; c++)
        bar_far_values(r, source->parameters + 3 * c, r->work->columns + c * PITCH);
    for (size_t k = 0; k < r->n_states; k++) {
        const double *parameters = source->parameters + 3 * k * source->width;
        add_gaussian_column(r, r->work->columns, parameters, true, plane + k * PITCH);
        for (size_t c = 1; c < source->width; c++)
            add_gaussian_column(r, r->work->columns + c * PITCH, parameters + 3 * c, false,
                                plane + k * PITCH);
    }
}

static bool tile_has_pins(const run *r) {
    const int32_t *pins = r->block->source.pins;
    int32_t any_pin = 0;
    for (size_t lane = 0; pins && lane < r->lanes; lane++)
        for (size_t t = r->base + lane * r->stretch, end = t + r->steps; t < end; t++)
            any_pin |= pins[t];
    return any_pin != 0;
}

static void fill_scores(const run *r, double *plane) {
    const hmmseg_source *source = &r->block->source;
    fill_unpinned_scores(r, plane);
    if (!tile_has_pins(r)) return;
    for (size_t i = 0; i < r->padded; i++) {
        size_t pin = (size_t)source->pins[r->base + r->offsets[smaller(i, r->count - 1)]];
        r->work->rows[i] = source->pin_scores + pin * r->n_states;
    }
    WITH_STATES(r, s, false, false, gather_plane(r, 0, s.n_states, r->work->pinned))
    for (size_t k = 0; k < r->n_states; k++)
        EACH_ITEM_VECTOR(r, i) {
            size_t at = k * PITCH + i;
            store(plane + at, load(plane + at) + load(r->work->pinned + at));
        }
}

INLINE void find_peaks(shape s, const run *r, const double *scores) {
    double *peaks = r->work->peaks;
    EACH_ITEM_VECTOR(r, i) {
        vec peak = load(scores + i);
        for (size_t k = 1; k < s.n_states; k++) peak = vmax(peak, load(scores + k * PITCH + i));
        store(peaks + i, peak);
    }
}

static bool densities_are_safe(const run *r, const double *scores) {
    vec lowest = splat(0);
    for (size_t k = 0; k < r->n_states; k++)
        EACH_ITEM_VECTOR(r, i) {
            vec score = load(scores + k * PITCH + i);
            lowest =
                vmin(lowest, pick(is_forbidden(score), lowest, score - load(r->work->peaks + i)));
        }
    return !any(less(lowest, splat(SAFE_LOG_FACTOR)));
}

/* Turns scores into densities relative to their peaks. Where the peak is -inf they are 0. */
static void exponentiate(const run *r, double *plane) {
    const double *peaks = r->work->peaks;
    if (r->n_states == 2) {
        /* One of the two is 1, which saves half the work. */
        EACH_ITEM_VECTOR(r, i) {
            vec first = load(plane + i), second = load(plane + PITCH + i), peak = load(peaks + i);
            vec lower = vexp(vmin(first, second) - peak);
            store(plane + i, pick(less(second, first), splat(1), lower));
            store(plane + PITCH + i, pick(less(first, second), splat(1), lower));
        }
        return;
    }
    for (size_t k = 0; k < r->n_states; k++, plane += PITCH)
        EACH_ITEM_VECTOR(r, i) store(plane + i, vexp(load(plane + i) - load(peaks + i)));
}

/* Each item's densities divided by the largest, whose log goes to work->peaks. */
static void fill_densities(run *r, double *plane) {
    bool is_tabulated = r->block->source.kind == HMMSEG_TABLE && !tile_has_pins(r);
    bool has_gaps = r->has_gaps;
    if (!is_tabulated || has_gaps) {
        fill_scores(r, plane);
        WITH_STATES(r, s, false, false, find_peaks(s, r, plane))
    } else {
        locate_rows(r);
        gather_plane(r, r->n_states, 1, r->work->peaks);
    }
    r->safe_densities = has_gaps && densities_are_safe(r, plane);
    if (!is_tabulated) exponentiate(r, plane);
    else WITH_STATES(r, s, false, false, gather_plane(r, s.n_states + 1, s.n_states, plane))
}
