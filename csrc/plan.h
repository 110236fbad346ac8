/* Dividing a block into runs, and the caller's memory among them. */

/* Shorter stretches would spend most of their steps forgetting their guesses. Maxima forget sooner
 * than sums. */
#define SHORTEST_STRETCH(chain) ((chain)->is_max_plus && (chain)->is_steady ? 16u : 48u)
#define LEAST_STATES_TO_LEAD 32

/* The body of a block fills the lanes evenly if it is long enough; the rest follows it alone. */
typedef struct {
    scratch work;
    run runs[2];
    size_t n_runs;
    double *inner_enter, *inner_leave; /* [K]: the boundary between the two */
} plan;

static void carve_scratch(scratch *work, arena *memory, hmmseg_task task, const hmmseg_chain *chain,
                          const hmmseg_source *source) {
    size_t row = 4 * round_up(chain->n_states, WIDTH), plane = chain->n_states * PITCH;
    size_t smoothing_plane = task == HMMSEG_FORWARD_BACKWARD ? plane : 0;
    size_t n_columns = source->kind >= HMMSEG_GAUSSIAN ? source->width : 0;
    bool is_mixture = source->kind == HMMSEG_MIXTURE;
    work->carried = carve(memory, row, sizeof(vec));
    work->weighted = carve(memory, row, sizeof(vec));
    work->start = carve(memory, row, sizeof(vec));
    work->boundary = carve(memory, row, sizeof(vec));
    work->guess = carve(memory, row, sizeof(vec));
    work->product = carve(memory, WIDTH * chain->pitch, sizeof(double));
    work->lead_words = carve(memory, chain->n_states * LANES, sizeof(double));
    work->leaders = carve(memory, chain->n_states, sizeof(uint32_t));
    work->steps_to_wait = work->watch.unasked = 0;
    work->scores = carve(memory, plane, sizeof(double));
    work->recorded = carve(memory, task == HMMSEG_FORWARD ? 2 * plane : 0, sizeof(double));
    work->posterior = carve(memory, plane, sizeof(double));
    work->outgoing = carve(memory, plane, sizeof(double));
    work->pinned = carve(memory, source->pins ? plane : 0, sizeof(double));
    work->beta = carve(memory, 2 * smoothing_plane, sizeof(double));
    work->onward = carve(memory, 2 * smoothing_plane, sizeof(double));
    work->columns = carve(memory, n_columns * PITCH, sizeof(double));
    work->deviations = carve(memory, is_mixture ? (n_columns + 1) * PITCH : 0, sizeof(double));
    work->components = carve(memory, is_mixture ? source->n_components * PITCH : 0, sizeof(double));
    work->totals = carve(memory, is_mixture ? source->n_components : 0, sizeof(double));
    work->peaks = carve(memory, TILE, sizeof(double));
    work->spare = carve(memory, TILE, sizeof(double));
    work->closes = carve(memory, TILE, sizeof(double));
    work->closed = carve(memory, TILE, sizeof(double));
    work->step_closes = carve(memory, TILE, sizeof(bool));
    work->has_closes = true;
    work->marks = carve(memory, TILE, sizeof(mark));
    work->rows = carve(memory, TILE, sizeof(double *));
}

static void make_plan(plan *p, arena *memory, hmmseg_task task, const hmmseg_chain *chain,
                      const hmmseg_block *block) {
    size_t n_states = chain->n_states;
    size_t planes = task == HMMSEG_FORWARD_BACKWARD ? 2 : task == HMMSEG_VITERBI ? 1 : 0;
    bool has_lanes = block->length >= LANES * SHORTEST_STRETCH(chain) && !block->is_serial;
    size_t unit = LANES;
    while (block->length >= LONG_RUN && !chain->is_max_plus && unit / LANES * n_states % 8)
        unit *= 2;
    size_t rest = has_lanes ? block->length % unit : 0, body = block->length - rest;
    carve_scratch(&p->work, memory, task, chain, &block->source);
    p->work.lane_moves =
        carve(memory, block->varying.values && has_lanes ? 2 * chain->n_slots : 0, sizeof(vec));
    p->work.watch.interrupt = block->interrupt;
    p->inner_enter = carve(memory, n_states, sizeof(double));
    p->inner_leave = carve(memory, n_states, sizeof(double));
    p->n_runs = rest ? 2 : 1;
    for (size_t i = 0; i < p->n_runs; i++) {
        run *r = &p->runs[i];
        *r = (run){.chain = chain,
                   .block = block,
                   .work = &p->work,
                   .n_states = n_states,
                   .first = i ? body : 0,
                   .length = i ? rest : body,
                   .impossible_at = SIZE_MAX};
        r->is_varying = block->varying.values != NULL;
        r->is_floored = block->route >= HMMSEG_FLOORED && !chain->is_max_plus;
        r->floor = block->route == HMMSEG_RAISED ? RAISED_FLOOR : FLOOR;
        r->has_gaps = (chain->has_gaps || r->is_varying) && !r->is_floored;
        r->may_fade = r->has_gaps || !chain->safe_moves;
        r->may_lead = n_states >= LEAST_STATES_TO_LEAD && !r->has_gaps && !r->is_varying &&
                      !is_sparse(chain, true) && !chain->moves[FORWARD].jumps;
        r->is_steady = chain->is_steady && !r->is_varying && !r->is_floored;
        r->few_states = r->is_varying || !chain->moves[FORWARD].dense ? 0 : n_states;
        r->n_tiles = round_up(r->length, TILE) / TILE;
        r->offsets = carve(memory, TILE, sizeof *r->offsets);
        r->checkpoints = carve(memory, r->n_tiles * 2 * n_states, sizeof(vec));
        r->open_parts = carve(memory, r->n_tiles * LANES, sizeof(double));
        r->safe_tiles = carve(memory, r->n_tiles, sizeof(bool));
        if (planes) r->tape = carve(memory, r->n_tiles * planes * plane_size(r), sizeof(double));
        if (memory->memory) set_lanes(r, has_lanes && i == 0 ? LANES : 1);
    }
}

static size_t work_bytes(hmmseg_task task, const hmmseg_chain *chain, const hmmseg_block *block) {
    plan p;
    arena sizes = arena_over(NULL);
    make_plan(&p, &sizes, task, chain, block);
    return sizes.used;
}

static const double *enter_of(const plan *p, size_t i) {
    const run *r = &p->runs[i];
    return i ? p->inner_enter : r->block->enter ? r->block->enter : r->chain->log_start;
}

static const double *leave_of(const plan *p, size_t i) {
    return i + 1 < p->n_runs ? p->inner_leave : p->runs[i].block->leave;
}

static int64_t first_impossible(const plan *p) {
    size_t at = smaller(p->runs[0].impossible_at, p->runs[p->n_runs - 1].impossible_at);
    return at == SIZE_MAX ? HMMSEG_POSSIBLE : (int64_t)at;
}
