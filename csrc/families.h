/* The log densities of the families that kernels score from columns of numbers. */

static void load_columns(const run *r) {
    const hmmseg_source *source = &r->block->source;
    const double *data = source->data;
    if (source->kind != HMMSEG_LINEAR) read_table(r, data, source->width, r->work->columns);
    for (size_t c = 0; source->kind == HMMSEG_LINEAR && c < source->width; c++)
        read_table(r, data + c * r->block->length, 1, r->work->columns + c * PITCH);
}

#define AT_ONCE 4 /* vectors of items */

/* The fallback does these operations in this order, unfused, so that scores on the grid are alike.
 * Where nothing is missing and scores define no path, `is_quick` fuses them. */
INLINE vec add_column(vec sum, bool is_first, vec x, const double *parameters, bool has_gaps,
                      bool is_quick) {
    vec z = (x - parameters[0]) * parameters[1], peak = splat(parameters[2]);
    vec term = is_quick ? fmadd(-z, z, peak) : peak - z * z;
    if (has_gaps) term = pick(equal(x, x), term, splat(0));
    return is_first ? term : sum + term;
}

/* `count` vectors of items from `first`, in n_laws rows of `plane`. Their largest go to `peaks`. */
INLINE void score_items(const run *r, const double *parameters, size_t n_laws, size_t first,
                        size_t count, bool has_gaps, bool is_quick, double *plane, double *peaks) {
    const double *columns = r->work->columns + first;
    size_t width = r->block->source.width;
    vec x[AT_ONCE], sums[AT_ONCE], tops[AT_ONCE];
    for (size_t v = 0; v < count; v++)
        x[v] = load(columns + v * WIDTH), tops[v] = splat(MINUS_INFINITY);
    for (plane += first; n_laws--; parameters += 3 * width, plane += PITCH) {
        for (size_t v = 0; v < count; v++)
            sums[v] = add_column(x[v], true, x[v], parameters, has_gaps, is_quick);
        for (size_t c = 1; c < width; c++)
            for (size_t v = 0; v < count; v++)
                sums[v] = add_column(sums[v], false, load(columns + c * PITCH + v * WIDTH),
                                     parameters + 3 * c, has_gaps, is_quick);
        for (size_t v = 0; v < count; v++)
            store(plane + v * WIDTH, sums[v]), tops[v] = vmax(tops[v], sums[v]);
    }
    for (size_t v = 0; v < count; v++) store(peaks + first + v * WIDTH, tops[v]);
}

INLINE void score_independent(const run *r, const double *parameters, size_t n_laws, bool has_gaps,
                              bool is_quick, double *plane, double *peaks) {
    size_t i = 0, end = r->padded;
    for (; i + AT_ONCE * WIDTH <= end; i += AT_ONCE * WIDTH)
        score_items(r, parameters, n_laws, i, AT_ONCE, has_gaps, is_quick, plane, peaks);
    if (i < end) score_items(r, parameters, n_laws, i, 2, has_gaps, is_quick, plane, peaks);
}

/* The sum over items of first * second, or with no `second` of first alone. */
INLINE double sum_of_products(const run *r, const double *first, const double *second) {
    vec sums[4] = {splat(0), splat(0), splat(0), splat(0)};
    size_t i = 0, end = r->padded;
    for (; i + 4 * WIDTH <= end; i += 4 * WIDTH)
        for (size_t v = 0, at = i; v < 4; v++, at += WIDTH)
            sums[v] = second ? fmadd(load(first + at), load(second + at), sums[v])
                             : sums[v] + load(first + at);
    for (; i < end; i += WIDTH)
        sums[0] += second ? load(first + i) * load(second + i) : load(first + i);
    return total((sums[0] + sums[1]) + (sums[2] + sums[3]));
}

/* May also be true if the column has values that are too large to score. */
INLINE bool has_missing(const run *r, const double *column) {
    return isnan(sum_of_products(r, column, NULL));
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

/* Also fills work->peaks. */
static void fill_gaussian(const run *r, double *plane) {
    const double *parameters = r->block->source.parameters;
    double *peaks = r->work->peaks;
    bool has_gaps = false;
    for (size_t c = 0; c < r->block->source.width; c++) {
        has_gaps |= has_missing(r, r->work->columns + c * PITCH);
        bar_far_values(r, parameters + 3 * c, r->work->columns + c * PITCH);
    }
    if (has_gaps) score_independent(r, parameters, r->n_states, true, false, plane, peaks);
    else if (r->chain->is_max_plus)
        score_independent(r, parameters, r->n_states, false, false, plane, peaks);
    else score_independent(r, parameters, r->n_states, false, true, plane, peaks);
}

/* `count` vectors of items from `first`. */
INLINE void score_correlated_items(const run *r, const double *parameters, size_t first,
                                   size_t count, double *scores) {
    size_t width = r->block->source.width;
    const double *columns = r->work->columns + first;
    vec *deviations = (vec *)(void *)r->work->deviations, sums[AT_ONCE], z[AT_ONCE];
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
        score_independent(r, parameters, 1, false, true, scores, scores);
        return;
    }
    size_t i = 0;
    for (; i + AT_ONCE * WIDTH <= r->padded; i += AT_ONCE * WIDTH)
        score_correlated_items(r, parameters, i, AT_ONCE, scores);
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
    const double *columns = r->work->columns, *factors = source->parameters;
    for (size_t k = 0, width = source->width; k < r->n_states; k++, factors += width)
        for (size_t i = 0, end = r->padded; i < end; i += LANES) {
            vec sums[2] = {splat(0), splat(0)};
            for (size_t c = 0; c < width; c++)
                for (size_t u = 0; u < 2; u++) {
                    vec term = load(columns + c * PITCH + i + u * WIDTH), part = term * factors[c];
                    sums[u] += factors[c] > MINUS_INFINITY
                                   ? part
                                   : pick(equal(term, splat(0)), term, part);
                }
            for (size_t u = 0; u < 2; u++)
                store(plane + k * PITCH + i + u * WIDTH, vmax(sums[u], splat(MINUS_INFINITY)));
        }
}
