/* The log densities of the families that kernels score from columns of numbers. */

static void load_columns(const run *r) {
    const hmmseg_source *source = &r->block->source;
    const double *data = source->data;
    if (source->kind != HMMSEG_LINEAR) read_table(r, data, source->width, r->work->columns);
    for (size_t c = 0; source->kind == HMMSEG_LINEAR && c < source->width; c++)
        read_table(r, data + c * r->block->length, 1, r->work->columns + c * PITCH);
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

static void score_independent(const run *r, const double *parameters, double *scores) {
    add_gaussian_column(r, r->work->columns, parameters, true, scores);
    for (size_t c = 1; c < r->block->source.width; c++)
        add_gaussian_column(r, r->work->columns + c * PITCH, parameters + 3 * c, false, scores);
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

static void fill_gaussian(const run *r, double *plane) {
    const hmmseg_source *source = &r->block->source;
    for (size_t c = 0; c < source->width; c++)
        bar_far_values(r, source->parameters + 3 * c, r->work->columns + c * PITCH);
    for (size_t k = 0; k < r->n_states; k++)
        score_independent(r, source->parameters + 3 * k * source->width, plane + k * PITCH);
}

/* `count` vectors of items from `first`. */
INLINE void score_correlated_items(const run *r, const double *parameters, size_t first,
                                   size_t count, double *scores) {
    size_t width = r->block->source.width;
    const double *columns = r->work->columns + first;
    vec *deviations = (vec *)(void *)r->work->deviations, sums[4], z[4];
    for (size_t v = 0; v < count; v++) sums[v] = splat(0);
    for (size_t c = 0; c < width; c++, parameters += width + 2) {
        for (size_t v = 0; v < count; v++) {
            deviations[c * count + v] = load(columns + c * PITCH + v * WIDTH) - parameters[0];
            z[v] = deviations[c * count + v] * parameters[1 + c];
        }
        for (size_t j = 0; j < c; j++)
            for (size_t v = 0; v < count; v++)
                z[v] = fmadd(deviations[j * count + v], splat(parameters[1 + j]), z[v]);
        for (size_t v = 0; v < count; v++)
            sums[v] += fmadd(-z[v], z[v], splat(parameters[width + 1]));
    }
    for (size_t v = 0; v < count; v++) store(scores + first + v * WIDTH, sums[v]);
}

static void score_component(const run *r, size_t component, double *scores) {
    const hmmseg_source *source = &r->block->source;
    const double *parameters =
        source->parameters + component * source->width * (source->n_slopes + 2);
    if (source->n_slopes == 1) {
        score_independent(r, parameters, scores);
        return;
    }
    size_t i = 0;
    for (; i + 4 * WIDTH <= r->padded; i += 4 * WIDTH)
        score_correlated_items(r, parameters, i, 4, scores);
    if (i < r->padded) score_correlated_items(r, parameters, i, 2, scores);
}

/* Leaves the densities of a state's components, over their largest, in work->components. Their sum
 * goes to `sums`, and the log of the largest to `tops`. */
static void weigh_components(const run *r, size_t state, double *sums, double *tops) {
    size_t count = r->block->source.n_components;
    double *rows = r->work->components;
    for (size_t m = 0; m < count; m++) score_component(r, state * count + m, rows + m * PITCH);
    EACH_ITEM_VECTOR(r, i) {
        vec top = load(rows + i), sum = splat(0);
        for (size_t m = 1; m < count; m++) top = vmax(top, load(rows + m * PITCH + i));
        for (size_t m = 0; m < count; m++) {
            vec density = vexp(load(rows + m * PITCH + i) - top);
            store(rows + m * PITCH + i, density);
            sum += density;
        }
        store(sums + i, sum), store(tops + i, top);
    }
}

static void fill_mixture(const run *r, double *plane) {
    double *sums = r->work->deviations + r->block->source.width * PITCH;
    for (size_t k = 0; k < r->n_states; k++, plane += PITCH) {
        if (r->block->source.n_components == 1) {
            score_component(r, k, plane);
            continue;
        }
        weigh_components(r, k, sums, plane);
        EACH_ITEM_VECTOR(r, i) store(plane + i, load(plane + i) + vlog(load(sums + i)));
    }
}

/* Unfused, like the fallback. */
static void fill_linear(const run *r, double *plane) {
    const hmmseg_source *source = &r->block->source;
    const double *columns = r->work->columns, *coefficients = source->parameters;
    for (size_t k = 0, width = source->width; k < r->n_states; k++, coefficients += width)
        for (size_t i = 0, end = r->padded; i < end; i += LANES) {
            vec sums[2] = {splat(0), splat(0)};
            for (size_t c = 0; c < width; c++)
                for (size_t u = 0; u < 2; u++) {
                    vec term = load(columns + c * PITCH + i + u * WIDTH);
                    sums[u] += pick(equal(term, splat(0)), term, term * coefficients[c]);
                }
            for (size_t u = 0; u < 2; u++)
                store(plane + k * PITCH + i + u * WIDTH, vmax(sums[u], splat(MINUS_INFINITY)));
        }
}
