/* Moving from tile to tile, and fetching ahead what the next one needs. */

static void set_lanes(run *r, size_t lanes) {
    r->lanes = lanes;
    r->stretch = r->length / lanes;
    for (size_t i = 0; i < smaller(TILE, r->length); i++)
        r->offsets[i] = (uint32_t)(lanes == 1 ? i : i % LANES * r->stretch + i / LANES);
}

INLINE size_t steps_per_tile(const run *r) { return r->lanes > 1 ? TILE / LANES : TILE; }

/* Lists the tile's items whose position plus `shift` is a stop, and returns how many they are. */
static size_t find_marks(run *r, size_t shift) {
    const int64_t *stops = r->block->stops;
    size_t n_stops = r->block->n_stops, n_marks = 0;
    if (n_stops == 0 || (size_t)stops[0] >= r->base + r->offsets[r->count - 1] + shift + 1)
        return 0;
    for (size_t lane = 0; lane < r->lanes; lane++) {
        size_t from = r->base + lane * r->stretch + shift, next = r->next_stop[lane];
        while (next > 0 && (size_t)stops[next - 1] >= from) next--;
        while (next < n_stops && (size_t)stops[next] < from) next++;
        r->next_stop[lane] = next;
        for (; next < n_stops && (size_t)stops[next] < from + r->steps; next++)
            r->work->marks[n_marks++] =
                (mark){((size_t)stops[next] - from) * r->lanes + lane, next};
    }
    return n_marks;
}

/* Writing whole lines past the caches saves reading them first, and leaves the tape in place. */
INLINE bool streams_table(const run *r) {
    return r->length >= LONG_RUN &&
           ((uintptr_t)r->table | 8 * r->stretch * r->n_states) % CACHE_LINE == 0;
}

/* The lanes are too many streams for the processor to foresee. */
static void foresee(run *r) {
    bool is_going_back = r->is_going_back;
    const hmmseg_source *source = &r->block->source;
    size_t steps = TILE / LANES,
           tape_bytes = r->tape && !r->tapes_pointers ? taped_per_tile(r) * 8 : 0;
    size_t next = is_going_back ? r->base - steps : r->base + steps;
    size_t row_bytes = source->kind == HMMSEG_TABLE    ? source->symbol_bytes
                       : source->kind == HMMSEG_LINEAR ? 0
                       : source->kind == HMMSEG_SCORES ? 8 * r->n_states
                                                       : 8 * source->width;
    size_t table_bytes = r->table && !streams_table(r) ? 8 * r->n_states : 0;
    if (is_going_back && !r->reads_back) row_bytes = 0;
    r->wanted[0] =
        (strips){(uintptr_t)r->tape + (is_going_back ? r->tile - 1 : r->tile + 1) * tape_bytes,
                 tape_bytes / LANES, tape_bytes <= 1 << 19 ? tape_bytes / LANES : 0};
    /* The line that a strip shares with this tile's is there already. */
    size_t skip = is_going_back ? 0 : CACHE_LINE - 1;
    r->wanted[1] = (strips){(uintptr_t)source->data + next * row_bytes + skip,
                            r->stretch * row_bytes, steps * row_bytes};
    r->wanted[2] = (strips){(uintptr_t)r->table + r->base * table_bytes, r->stretch * table_bytes,
                            steps * table_bytes};
}

/* Leaves one plane of the wanted tape for the caller to fetch, so that memory is not idle between
 * one tile's steps and the next's. Returns its address, or with none that of `plane`. */
static uintptr_t take_wanted_plane(run *r, const double *plane) {
    strips *tape = &r->wanted[0];
    size_t share = 8 * plane_size(r) / LANES;
    if (tape->bytes < share) return (uintptr_t)plane;
    tape->bytes = tape->stride -= share;
    return tape->first + LANES * tape->stride;
}

/* Asking for a share of it at each step keeps the requests from queueing. */
INLINE void prefetch_share(shape s, const run *r, size_t step) {
    size_t every = TILE / LANES / LANES;
    if (!s.has_lanes || step % every) return;
    for (size_t i = 0; i < 3; i++) {
        uintptr_t at = r->wanted[i].first + step / every * r->wanted[i].stride;
        for (uintptr_t end = at + r->wanted[i].bytes; at < end; at += CACHE_LINE) prefetch(at);
    }
}

static void seek_tile(run *r, size_t tile) {
    scratch *work = r->work;
    size_t done = tile * steps_per_tile(r);
    r->is_going_back = tile < r->tile;
    r->tile = tile;
    r->base = r->first + done;
    r->steps = smaller(steps_per_tile(r), r->stretch - done);
    r->count = r->steps * r->lanes;
    r->padded = round_up(r->count, LANES);
    r->n_marks = find_marks(r, 1);
    foresee(r);
    if (work->has_closes) memset(work->step_closes, 0, TILE * sizeof *work->step_closes);
    work->has_closes = r->n_marks > 0;
    if (r->n_marks) memset(work->closes, 0, r->count * sizeof *work->closes);
    for (size_t m = 0; m < r->n_marks; m++) {
        size_t item = work->marks[m].item;
        work->closes[item] = 1;
        work->step_closes[r->lanes > 1 ? item / LANES : item] = true;
    }
}
