/* Filling a plane with the current tile's log densities, or with its densities. */

INLINE void locate_symbols(const run *r, hmmseg_source source, size_t symbol_bytes, size_t count) {
    const double **restrict rows = r->work->rows;
    size_t row_size = 2 * r->n_states + 1, base = r->base, stretch = r->stretch;
    source.symbol_bytes = symbol_bytes;
    for (size_t lane = 0, end = r->lanes; lane < end; lane++, rows += TILE / LANES, base += stretch)
        for (size_t step = 0; step < count; step++)
            rows[step] = source.parameters +
                         (uint32_t)symbol_at(&source, base + step) * (uint64_t)(uint32_t)row_size;
}

INLINE void locate_steps(const run *r, size_t count) {
    const hmmseg_source *source = &r->block->source;
    if (source->symbol_bytes == 1) locate_symbols(r, *source, 1, count);
    else if (source->symbol_bytes == 4) locate_symbols(r, *source, 4, count);
    else locate_symbols(r, *source, 8, count);
}

/* Points work->rows, which go lane by lane, at each item's row of the table. */
static void locate_rows(const run *r) {
    if (r->steps == TILE / LANES) locate_steps(r, TILE / LANES);
    else locate_steps(r, r->steps);
    for (size_t i = r->count; i < r->padded; i++) r->work->rows[i] = r->work->rows[r->count - 1];
}

INLINE size_t row_of_item(const run *r, size_t i) {
    return r->lanes > 1 ? i % LANES * (TILE / LANES) + i / LANES : i;
}

INLINE void gather_plane(const run *r, size_t first_column, size_t n_columns, double *plane) {
    const double *const *all_rows = r->work->rows;
    size_t apart = row_of_item(r, 1);
    EACH_ITEM_VECTOR(r, i) {
        const double *rows[WIDTH], *const *own = all_rows + row_of_item(r, i);
        for (size_t j = 0; j < WIDTH; j++) rows[j] = own[j * apart] + first_column;
        gather_rows(rows, n_columns, plane + i, PITCH);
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
    if (source->kind == HMMSEG_GAUSSIAN) fill_gaussian(r, plane);
    else if (source->kind == HMMSEG_MIXTURE) fill_mixture(r, plane);
    else fill_linear(r, plane);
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
        r->work->rows[row_of_item(r, i)] = source->pin_scores + pin * r->n_states;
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

static void fill_scores_and_peaks(const run *r, double *plane) {
    fill_scores(r, plane);
    if (r->block->source.kind != HMMSEG_GAUSSIAN || tile_has_pins(r))
        WITH_STATES(r, s, false, false, find_peaks(s, r, plane))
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
static void exponentiate(run *r, double *plane) {
    const double *peaks = r->work->peaks;
    uintptr_t wanted = take_wanted_plane(r, plane);
    if (r->n_states == 2) {
        /* One of the two is 1, which saves half the work. */
        EACH_ITEM_VECTOR(r, i) {
            vec first = load(plane + i), second = load(plane + PITCH + i), peak = load(peaks + i);
            vec lower = vexp(vmin(first, second) - peak);
            prefetch(wanted + 8 * i), prefetch(wanted + 8 * (PITCH + i));
            store(plane + i, pick(less(second, first), splat(1), lower));
            store(plane + PITCH + i, pick(less(first, second), splat(1), lower));
        }
        return;
    }
    for (size_t k = r->n_states; k-- > 0; plane += PITCH, wanted += 8 * PITCH)
        for (size_t i = 0, end = r->padded; i < end; i += LANES) {
            for (size_t at = 0; at < 8 * LANES; at += CACHE_LINE) prefetch(wanted + 8 * i + at);
            for (size_t u = 0, at = i; u < 2; u++, at += WIDTH)
                store(plane + at, vexp(load(plane + at) - load(peaks + at)));
        }
}

/* Each item's densities divided by the largest, whose log goes to work->peaks. */
static void fill_densities(run *r, double *plane) {
    bool is_tabulated = r->block->source.kind == HMMSEG_TABLE && !tile_has_pins(r);
    bool has_gaps = r->has_gaps;
    if (!is_tabulated || has_gaps) {
        fill_scores_and_peaks(r, plane);
    } else {
        locate_rows(r);
        gather_plane(r, r->n_states, 1, r->work->peaks);
    }
    r->safe_densities = has_gaps && densities_are_safe(r, plane);
    if (!is_tabulated) exponentiate(r, plane);
    else WITH_STATES(r, s, false, false, gather_plane(r, s.n_states + 1, s.n_states, plane))
}
