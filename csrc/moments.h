/* The sufficient statistics of the emissions, weighted by a tile's posteriors. */

INLINE void count_symbols(shape s, const run *r, double *counts) {
    const hmmseg_source source = r->block->source;
    const double *posterior = r->work->posterior;
    for (size_t i = 0; i < r->count; i++) {
        double *row = counts + symbol_at(&source, r->base + r->offsets[i]) * s.n_states;
        EACH_STATE(s, k) row[k] += posterior[k * PITCH + i];
    }
}

/* Deviations are taken from each tile's own mean, so nothing cancels however far the data are from
 * 0 or from the model. This merges that mean and its weight into `moments`, and returns the root of
 * what the difference of the means adds to the sum of squares. */
static double merge_mean(double added, double mean, double *moments) {
    double before = moments[0], merged = before + added, shift = mean - moments[1];
    double share = added / merged;
    moments[0] = merged;
    moments[1] = share < 0.5 ? moments[1] + shift * share : mean - shift * (before / merged);
    return shift * sqrt(before * share);
}

/* A weight under this has lost digits in its products with the data. */
INLINE bool is_weighty(double weight) { return weight >= LEAST_TRUSTED; }

/* `count` rows of weights, whose sums are `added`. Their moments are `stride` apart. */
INLINE size_t add_panel_moments(const run *r, size_t count, const double *x, const double *weights,
                                const double *added, double *moments, size_t stride) {
    vec sums[AT_ONCE][2], means[AT_ONCE];
    for (size_t k = 0; k < count; k++) sums[k][0] = sums[k][1] = splat(0);
    for (size_t i = 0, end = r->padded; i < end; i += LANES)
        for (size_t k = 0; k < count; k++)
            for (size_t u = 0, at = i; u < 2; u++, at += WIDTH)
                sums[k][u] = fmadd(load(weights + k * PITCH + at), load(x + at), sums[k][u]);
    for (size_t k = 0; k < count; k++) {
        means[k] = splat(total(sums[k][0] + sums[k][1]) / added[k]);
        sums[k][0] = sums[k][1] = splat(0);
    }
    for (size_t i = 0, end = r->padded; i < end; i += LANES)
        for (size_t k = 0; k < count; k++)
            for (size_t u = 0, at = i; u < 2; u++, at += WIDTH) {
                vec gap = load(x + at) - means[k];
                sums[k][u] = fmadd(load(weights + k * PITCH + at) * gap, gap, sums[k][u]);
            }
    for (size_t k = 0; k < count; k++, moments += stride) {
        if (!is_weighty(added[k])) continue;
        double gap = merge_mean(added[k], ELEMENT(means[k], 0), moments);
        moments[2] += total(sums[k][0] + sums[k][1]) + gap * gap;
    }
    return count;
}

static void add_column_moments(const run *r, size_t n_rows, const double *x, const double *weights,
                               const double *added, double *moments) {
    size_t stride = 3 * r->block->source.width;
#define PANEL(count) \
    add_panel_moments(r, count, x, weights + k * PITCH, added + k, moments + k * stride, stride)
    for (size_t k = 0, left; (left = n_rows - k);)
        k += left == 1 ? PANEL(1) : left == 2 ? PANEL(2) : left % 4 ? PANEL(3) : PANEL(4);
#undef PANEL
}

static void add_up_rows(const run *r, size_t n_rows, const double *plane, double *totals) {
    for (size_t k = 0; k < n_rows; k++) totals[k] = sum_of_products(r, plane + k * PITCH, NULL);
}

static void add_correlated_moments(const run *r, const double *weights, double added,
                                   double *moments) {
    size_t width = r->block->source.width, size = width + 2;
    double *deviations = r->work->deviations, *weighted = deviations + width * PITCH;
    for (size_t c = 0; c < width && is_weighty(added); c++) {
        const double *x = r->work->columns + c * PITCH;
        double *own = deviations + c * PITCH, mean = sum_of_products(r, weights, x) / added;
        own[TILE] = merge_mean(added, mean, moments + c * size); /* past the items */
        EACH_ITEM_VECTOR(r, i) {
            store(own + i, load(x + i) - mean);
            store(weighted + i, load(own + i) * load(weights + i));
        }
        for (size_t j = 0; j <= c; j++) {
            const double *other = deviations + j * PITCH;
            moments[c * size + 2 + j] +=
                sum_of_products(r, weighted, other) + own[TILE] * other[TILE];
            moments[j * size + 2 + c] = moments[c * size + 2 + j];
        }
    }
}

/* Makes a column's missing values 0, and marks the rest with 1 in `present`, if any are missing. */
static bool fill_gaps(const run *r, double *x, double *present) {
    if (!has_missing(r, x)) return false;
    EACH_ITEM_VECTOR(r, i) {
        mask is_present = equal(load(x + i), load(x + i));
        store(present + i, pick(is_present, splat(1), splat(0)));
        store(x + i, pick(is_present, load(x + i), splat(0)));
    }
    return true;
}

static void add_gaussian_moments(const run *r, double *moments) {
    const double *posterior = r->work->posterior;
    double *present = r->work->spare, *kept = r->work->outgoing, *totals = r->work->product;
    bool had_gaps = true;
    for (size_t c = 0; c < r->block->source.width; c++) {
        double *x = r->work->columns + c * PITCH;
        bool has_gaps = fill_gaps(r, x, present);
        for (size_t row = 0; has_gaps && row < plane_size(r); row += PITCH)
            EACH_ITEM_VECTOR(r, i)
                store(kept + row + i, load(posterior + row + i) * load(present + i));
        const double *weights = has_gaps ? kept : posterior;
        if (has_gaps || had_gaps) add_up_rows(r, r->n_states, weights, totals);
        add_column_moments(r, r->n_states, x, weights, totals, moments + 3 * c);
        had_gaps = has_gaps;
    }
}

static void add_mixture_moments(const run *r, double *moments) {
    const hmmseg_source *source = &r->block->source;
    size_t width = source->width, count = source->n_components;
    size_t size = width * (source->n_slopes + 2);
    double *scales = r->work->closed, *totals = r->work->totals;
    for (size_t k = 0; k < r->n_states; k++, moments += count * size) {
        double *weights = r->work->posterior + k * PITCH;
        if (count > 1) {
            weigh_components(r, k, scales, r->work->spare);
            EACH_ITEM_VECTOR(r, i) store(scales + i, load(weights + i) / load(scales + i));
            weights = r->work->components;
            for (double *row = weights; row < weights + count * PITCH; row += PITCH)
                EACH_ITEM_VECTOR(r, i) store(row + i, load(row + i) * load(scales + i));
        }
        add_up_rows(r, count, weights, totals);
        for (size_t m = 0; source->n_slopes > 1 && m < count; m++)
            add_correlated_moments(r, weights + m * PITCH, totals[m], moments + m * size);
        for (size_t c = 0; source->n_slopes == 1 && c < width; c++)
            add_column_moments(r, count, r->work->columns + c * PITCH, weights, totals,
                               moments + 3 * c);
    }
}

static void add_terms(const run *r, double *sums) {
    for (size_t k = 0; k < r->n_states; k++)
        for (size_t c = 0; c < r->block->source.width; c++)
            *sums++ +=
                sum_of_products(r, r->work->posterior + k * PITCH, r->work->columns + c * PITCH);
}

/* The padding of work->posterior must be 0. */
static void add_emission_statistics(const run *r, double *statistics) {
    hmmseg_source_kind kind = r->block->source.kind;
    if (kind == HMMSEG_TABLE) {
        WITH_STATES(r, s, false, false, count_symbols(s, r, statistics))
        return;
    }
    load_columns(r);
    if (kind == HMMSEG_GAUSSIAN) add_gaussian_moments(r, statistics);
    else if (kind == HMMSEG_MIXTURE) add_mixture_moments(r, statistics);
    else add_terms(r, statistics);
}
