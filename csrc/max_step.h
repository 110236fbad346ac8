/* The max-plus recursion that defines the best path. It keeps scores but no pointers, and the way
 * back works out the one predecessor that matters. */

INLINE double *best_score_plane(const run *r) { return r->tape + r->tile * taped_per_tile(r); }

/* Subtracting and adding this rounds a score that is at most 0 to a multiple of 2^-36. */
#define GRID_SHIFTER 0x1p16

/* Adds the step's rounded scores to `in`, and takes out the best sum, which it returns. */
INLINE vec add_scores(shape s, run *r, bool all_reachable, const vec *in, const double *scores,
                      size_t step, vec *out) {
    vec best[2], top[2];
    EACH_VECTOR(s, u) {
        best[u] = all_reachable ? load_step(s, r->work->peaks, step, u)
                                : best_reachable(s, in, scores, step, u);
        if (any(is_forbidden(best[u]))) note_impossible(r, step, u, best[u]);
        best[u] = at_least_finite(best[u]);
        top[u] = splat(-DBL_MAX);
    }
    EACH_STATE(s, k)
        EACH_VECTOR(s, u) {
            size_t at = k * VECTORS(s) + u;
            vec score = load_step(s, scores + k * PITCH, step, u) - best[u];
            if (!all_reachable) score = vmin(score, splat(0));
            out[at] = in[at] + ((score - GRID_SHIFTER) + GRID_SHIFTER);
            top[u] = vmax(top[u], out[at]);
        }
    EACH_STATE(s, k)
        EACH_VECTOR(s, u) out[k * VECTORS(s) + u] -= top[u];
    return vmin(top[0], top[VECTORS(s) - 1]);
}

/* Whether a step leaves no state unreachable, unless it leaves them all so. */
static bool keeps_all_reachable(const run *r) {
    if (!r->has_gaps) return true;
    if (r->is_varying || r->n_marks || !r->chain->enters_all) return false;
    vec lowest = splat(0);
    for (size_t at = 0; at < row_size(shape_of(r)); at++)
        lowest = vmin(lowest, r->work->carried[at]);
    EACH_ITEM_VECTOR(r, i) {
        vec least = splat(0);
        for (size_t at = i; at < plane_size(r); at += PITCH)
            least = vmin(least, load(r->work->scores + at));
        lowest = vmin(lowest, least);
    }
    return !any(less(lowest, splat(-1e290))); /* so that no sum overflows either */
}

INLINE void max_plus_steps(shape s, run *r) {
    vec few_carried[2 * FEW_STATES], few_weighted[2 * FEW_STATES];
    const vec best[2] = {splat(0), splat(0)};
    const scratch work = *r->work;
    vec *carried = s.is_few ? few_carried : work.carried;
    vec *weighted = s.is_few ? few_weighted : work.weighted;
    double *record = r->tape ? best_score_plane(r) : NULL;
    if (s.is_few) copy_row(s, carried, work.carried);
    vec lowest = splat(r->lowest_score);
    bool all_reachable = false, stays_so = keeps_all_reachable(r);
    for (size_t step = 0, end = r->steps; step < end; step++) {
        prefetch_share(s, r, step);
        vec top = all_reachable ? add_scores(s, r, true, carried, work.scores, step, weighted)
                                : add_scores(s, r, false, carried, work.scores, step, weighted);
        lowest = vmin(lowest, top);
        if (record) record_row(s, record, step, weighted);
        select_step(s, r, FORWARD, step);
        step_chain(s, HMMSEG_MAX_PLUS, r, FORWARD, weighted, best, carried);
        if (work.step_closes[step]) restart_lanes(s, r, step, carried);
        all_reachable = stays_so && !work.step_closes[step];
    }
    if (s.is_few) copy_row(s, work.carried, carried);
    r->lowest_score = -largest_element(-lowest);
}
