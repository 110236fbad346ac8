/* Moving numbers between the caller's tables, which go by position, and planes. */

/* A lane's part of a tile is one stretch of a table. This walks the plane in the same order. */
typedef struct {
    size_t at, column, width;
} cursor;

INLINE size_t next_slot(cursor *c) {
    size_t at = c->at;
    c->at += PITCH;
    if (++c->column == c->width) c->column = 0, c->at = c->at + LANES - c->width * PITCH;
    return at;
}

/* The lanes are too many streams for the processor to foresee. */
INLINE void prefetch_next_tile(const run *r, const void *address, size_t step_bytes) {
    size_t bytes = TILE / LANES * step_bytes;
    prefetch(r->is_going_back ? (uintptr_t)address - bytes : (uintptr_t)address + bytes);
}

INLINE void read_lanes(const run *r, const double *table, size_t width, double *plane) {
    size_t size = r->steps * width, stride = r->stretch * width;
    for (size_t lane = 0; lane < LANES; lane += WIDTH) {
        const double *from = table + r->base * width + lane * stride;
        cursor slots = {lane, 0, width};
        size_t j = 0;
        for (; j + WIDTH <= size; j += WIDTH) {
            vec square[WIDTH];
            for (size_t i = 0; i < WIDTH; i++) {
                square[i] = load(from + i * stride + j);
                if (j % 8 == 0 && !r->wanted[1].bytes)
                    prefetch_next_tile(r, from + i * stride + j, 8 * width);
            }
            transpose(square);
            for (size_t i = 0; i < WIDTH; i++) store(plane + next_slot(&slots), square[i]);
        }
        for (; j < size; j++) {
            double *to = plane + next_slot(&slots);
            for (size_t i = 0; i < WIDTH; i++) to[i] = from[i * stride + j];
        }
    }
}

/* Fills a plane, padding included, from the tile's rows of a [length][width] table. */
static void read_table(const run *r, const double *table, size_t width, double *plane) {
    if (r->lanes == 1) {
        for (size_t i = 0; i < r->padded; i++) {
            const double *row = table + (r->base + smaller(i, r->count - 1)) * width;
            for (size_t c = 0; c < width; c++) plane[c * PITCH + i] = row[c];
        }
    } else if (width == 1) {
        read_lanes(r, table, 1, plane);
    } else {
        read_lanes(r, table, width, plane);
    }
}

/* A table's entries are doubles, or states of 1 or 4 bytes. */
INLINE void put_entry(void *table, size_t entry_bytes, size_t at, double value) {
    if (entry_bytes == 1) ((int8_t *)table)[at] = (int8_t)(int32_t)value;
    else if (entry_bytes == 4) ((int32_t *)table)[at] = (int32_t)value;
    else ((double *)table)[at] = value;
}

INLINE void write_entries(const run *r, const double *plane, size_t width, size_t entry_bytes,
                          void *table) {
    size_t size = r->steps * width, stride = r->stretch * width, base = r->base * width;
    if (r->lanes == 1) {
        for (size_t i = 0, end = r->count; i < end; i++)
            for (size_t c = 0; c < width; c++)
                put_entry(table, entry_bytes, base + i * width + c, plane[c * PITCH + i]);
        return;
    }
    bool is_foreseen = table == r->table, streams = is_foreseen && streams_table(r);
    for (size_t lane = 0; lane < LANES; lane += WIDTH) {
        cursor slots = {lane, 0, width};
        size_t j = 0, first = base + lane * stride;
        for (; j + WIDTH <= size; j += WIDTH) {
            vec square[WIDTH];
            for (size_t i = 0; i < WIDTH; i++) square[i] = load(plane + next_slot(&slots));
            transpose(square);
            for (size_t i = 0; i < WIDTH; i++) {
                char *to = (char *)table + (first + i * stride + j) * entry_bytes;
                if (j * entry_bytes % 64 == 0 && !is_foreseen)
                    prefetch_next_tile(r, to, entry_bytes * width);
                if (entry_bytes < 8) store_whole(to, entry_bytes, square[i]);
                else if (streams) stream((double *)(void *)to, square[i]);
                else store((double *)(void *)to, square[i]);
            }
        }
        for (; j < size; j++) {
            const double *from = plane + next_slot(&slots);
            for (size_t i = 0; i < WIDTH; i++)
                put_entry(table, entry_bytes, first + i * stride + j, from[i]);
        }
    }
}

/* Writes a plane to the tile's rows of a [length][K] table. */
static void write_table(const run *r, const double *plane, double *table) {
    WITH_STATES(r, s, false, false, write_entries(r, plane, s.n_states, 8, table))
}

static void write_path(const run *r, const double *states, hmmseg_path path) {
    if (path.state_bytes == 1) write_entries(r, states, 1, 1, path.states);
    else write_entries(r, states, 1, 4, path.states);
}

/* Column k of WIDTH rows becomes the vector at to + k * pitch. */
INLINE void gather_rows(const double *const *rows, size_t n_columns, double *to, size_t pitch) {
    size_t k = 0;
    while (k < n_columns && n_columns >= WIDTH) {
        vec square[WIDTH];
        k = smaller(k, n_columns - WIDTH); /* the last square overlaps the one before */
        for (size_t i = 0; i < WIDTH; i++) square[i] = load(rows[i] + k);
        transpose(square);
        for (size_t i = 0; i < WIDTH; i++) store(to + k++ * pitch, square[i]);
    }
    for (; k < n_columns && n_columns >= 2; k += 2) {
        k = smaller(k, n_columns - 2);
        vec pair[2];
        gather_pairs(rows, k, pair);
        store(to + k * pitch, pair[0]), store(to + (k + 1) * pitch, pair[1]);
    }
    if (k < n_columns) {
        vec column = splat(0);
        for (size_t i = 0; i < WIDTH; i++) ELEMENT(column, i) = rows[i][k];
        store(to + k * pitch, column);
    }
}
