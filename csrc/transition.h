/* One step of the chain: out[o] is the sum, or the maximum, over i of in[i] with the move i to o.
 */

#define OUTPUTS_AT_ONCE (REGISTERS / 4) /* with two vectors each, their sums take half of these */
#define VECTORS_AT_ONCE 8

INLINE vec nothing(hmmseg_semiring semiring) {
    return splat(semiring == HMMSEG_MAX_PLUS ? MINUS_INFINITY : 0);
}

INLINE vec combine(hmmseg_semiring semiring, vec in, vec move) {
    return semiring == HMMSEG_MAX_PLUS ? in + move : in * move;
}

INLINE vec accumulate(hmmseg_semiring semiring, vec sum, vec in, vec move) {
    return semiring == HMMSEG_MAX_PLUS ? vmax(sum, add_for_max(in, move)) : fmadd(in, move, sum);
}

/* `count` outputs, in every lane: a panel of a matrix product. */
INLINE void step_outputs(shape s, hmmseg_semiring semiring, size_t count, const double *moves,
                         size_t pitch, const vec *in, vec *out) {
    vec sums[OUTPUTS_AT_ONCE][2];
    for (size_t o = 0; o < count; o++)
        EACH_VECTOR(s, u) sums[o][u] = combine(semiring, in[u], splat(moves[o * pitch]));
    for (size_t i = 1; i < s.n_states; i++)
        for (size_t o = 0; o < count; o++) {
            vec move = splat(moves[o * pitch + i]);
            EACH_VECTOR(s, u)
                sums[o][u] = accumulate(semiring, sums[o][u], in[i * VECTORS(s) + u], move);
        }
    for (size_t o = 0; o < count; o++)
        EACH_VECTOR(s, u) out[o * VECTORS(s) + u] = sums[o][u];
}

INLINE void step_across_lanes(shape s, hmmseg_semiring semiring, const double *moves, size_t pitch,
                              const vec *in, vec *out) {
    size_t left = s.n_states;
    for (; left >= OUTPUTS_AT_ONCE; left -= OUTPUTS_AT_ONCE) {
        step_outputs(s, semiring, OUTPUTS_AT_ONCE, moves, pitch, in, out);
        moves += OUTPUTS_AT_ONCE * pitch;
        out += OUTPUTS_AT_ONCE * VECTORS(s);
    }
    if (left >= 4) {
        step_outputs(s, semiring, 4, moves, pitch, in, out);
        moves += 4 * pitch, out += 4 * VECTORS(s), left -= 4;
    }
    if (left == 3) step_outputs(s, semiring, 3, moves, pitch, in, out);
    if (left == 2) step_outputs(s, semiring, 2, moves, pitch, in, out);
    if (left == 1) step_outputs(s, semiring, 1, moves, pitch, in, out);
}

/* Input i is values[i * stride]. Only those in `list` count, or with no list the first `count`. */
typedef struct {
    const double *values;
    size_t stride;
    const uint32_t *list;
    size_t count;
} inputs_of_lane;

/* `count` vectors of neighbouring outputs of one lane; `moves` is [i][pitch]. */
INLINE size_t step_vectors(hmmseg_semiring semiring, size_t count, const double *moves,
                           size_t pitch, inputs_of_lane in, double *out) {
    vec sums[VECTORS_AT_ONCE];
    for (size_t v = 0; v < count; v++) sums[v] = nothing(semiring);
    for (size_t n = 0; n < in.count; n++) {
        size_t i = in.list ? in.list[n] : n;
        vec input = splat(in.values[i * in.stride]);
        for (size_t v = 0; v < count; v++)
            sums[v] = accumulate(semiring, sums[v], input, load(moves + i * pitch + v * WIDTH));
    }
    for (size_t v = 0; v < count; v++) store(out + v * WIDTH, sums[v]);
    return count * WIDTH;
}

/* Writes whole vectors, so it may run past the n_outputs that count. */
INLINE void row_times_matrix(hmmseg_semiring semiring, inputs_of_lane in, const double *moves,
                             size_t pitch, size_t n_outputs, double *out) {
    size_t o = 0, end = round_up(n_outputs, WIDTH);
    while (end - o >= VECTORS_AT_ONCE * WIDTH)
        o += step_vectors(semiring, VECTORS_AT_ONCE, moves + o, pitch, in, out + o);
    if (end - o >= 4 * WIDTH) o += step_vectors(semiring, 4, moves + o, pitch, in, out + o);
    if (end - o >= 2 * WIDTH) o += step_vectors(semiring, 2, moves + o, pitch, in, out + o);
    if (end > o) step_vectors(semiring, 1, moves + o, pitch, in, out + o);
}

INLINE void step_one_lane(shape s, hmmseg_semiring semiring, const hmmseg_chain *chain,
                          int direction, inputs_of_lane in, double *out) {
    row_times_matrix(semiring, in, chain->moves[!direction].dense, chain->pitch, s.n_states, out);
}

/* Readies the moves into the positions that are `offset` past the start of each lane. */
OUTLINE void select_moves(const run *r, size_t offset) {
    const hmmseg_varying *varying = &r->block->varying;
    const double *rows[LANES] = {NULL};
    for (size_t lane = 0; lane < r->lanes; lane++) {
        size_t matrix = (size_t)varying->index[r->first + lane * r->stretch + offset];
        rows[lane] = varying->values + matrix * r->chain->n_slots;
    }
    r->work->move_row = rows[0];
    for (size_t u = 0; u < 2 && r->lanes > 1; u++)
        gather_rows(rows + u * WIDTH, r->chain->n_slots, (double *)(r->work->lane_moves + u),
                    LANES);
}

/* Readies a step of the current tile in `direction`. */
INLINE void select_step(shape s, const run *r, int direction, size_t step) {
    if (s.is_few) return;
    spend(&r->work->watch, r->chain->n_edges);
    if (r->is_varying) select_moves(r, r->base - r->first + step + (direction == FORWARD));
}

INLINE vec edge_value(shape s, const scratch *work, bool is_varying, const move_table *moves,
                      size_t edge, size_t u) {
    if (!is_varying) return splat(moves->values[edge]);
    size_t slot = moves->slots[edge];
    return s.has_lanes ? work->lane_moves[2 * slot + u] : splat(work->move_row[slot]);
}

INLINE void step_along_edges(shape s, hmmseg_semiring semiring, const scratch *work,
                             bool is_varying, move_table moves, const vec *in, vec *out) {
    EACH_STATE(s, o) {
        vec sums[2] = {nothing(semiring), nothing(semiring)};
        for (size_t e = moves.first[o]; e < moves.first[o + 1]; e++) {
            const vec *from = in + (size_t)moves.inputs[e] * VECTORS(s);
            EACH_VECTOR(s, u) {
                vec move = edge_value(s, work, is_varying, &moves, e, u);
                sums[u] = accumulate(semiring, sums[u], from[u], move);
            }
        }
        EACH_VECTOR(s, u) out[o * VECTORS(s) + u] = sums[u];
    }
}

/* Each output gathers the jumps from the states below it, and then from those above. */
INLINE void step_by_jumps(shape s, hmmseg_semiring semiring, move_table moves, size_t pitch,
                          const vec *in, vec *out) {
    vec same = splat(semiring == HMMSEG_MAX_PLUS ? 0 : 1);
    vec below[2] = {nothing(semiring), nothing(semiring)}, above[2] = {below[0], below[1]};
    EACH_STATE(s, k)
        EACH_VECTOR(s, u) {
            vec leaving = moves.jumps_by_input ? splat(moves.jumps[k]) : same;
            out[k * VECTORS(s) + u] = below[u];
            below[u] = accumulate(semiring, below[u], in[k * VECTORS(s) + u], leaving);
        }
    for (size_t k = s.n_states; k-- > 0;) {
        vec jump = splat(moves.jumps[k]), stay = splat(moves.dense[k * pitch + k]);
        EACH_VECTOR(s, u) {
            size_t at = k * VECTORS(s) + u;
            vec others = semiring == HMMSEG_MAX_PLUS ? vmax(out[at], above[u]) : out[at] + above[u];
            others = combine(semiring, others, moves.jumps_by_input ? same : jump);
            out[at] = accumulate(semiring, others, in[at], stay);
            above[u] = accumulate(semiring, above[u], in[at], moves.jumps_by_input ? jump : same);
        }
    }
}

INLINE void step_from_all(shape s, hmmseg_semiring semiring, const run *r, int direction,
                          const vec *in, vec *out) {
    const hmmseg_chain *chain = r->chain;
    const move_table *moves = &chain->moves[direction];
    if (s.is_few) {
        step_across_lanes(s, semiring, moves->dense, chain->pitch, in, out);
    } else if (r->is_varying) {
        step_along_edges(s, semiring, r->work, true, *moves, in, out);
    } else if (is_sparse(chain, s.has_lanes)) {
        step_along_edges(s, semiring, r->work, false, *moves, in, out);
    } else if (moves->jumps && s.n_states >= (s.has_lanes ? 7 : 7 * WIDTH)) {
        step_by_jumps(s, semiring, *moves, chain->pitch, in, out);
    } else if (s.has_lanes) {
        step_across_lanes(s, semiring, moves->dense, chain->pitch, in, out);
    } else {
        inputs_of_lane inputs = {(const double *)in, WIDTH, NULL, s.n_states};
        step_one_lane(s, semiring, chain, direction, inputs, r->work->product);
        EACH_STATE(s, k) out[k] = splat(r->work->product[k]);
    }
}

/* Lifting both a move and its input by 2^HEADROOM lets every move down to the least subnormal
 * count in full, and drops only inputs too small to matter beside the largest. */
#define HEADROOM 500
#define HEADROOM_FACTOR 0x1p500

INLINE vec lifted_edge_value(shape s, const run *r, bool is_varying, const move_table *moves,
                             size_t edge, size_t u) {
    if (!is_varying) return splat(moves->values[edge] * HEADROOM_FACTOR);
    return edge_value(s, r->work, true, moves, edge, u) * HEADROOM_FACTOR;
}

INLINE void step_chain_wide(shape s, const run *r, bool is_varying, move_table moves, const vec *in,
                            vec *out) {
    EACH_STATE(s, o) {
        vec top[2] = {splat(-DBL_MAX), splat(-DBL_MAX)}, sums[2] = {splat(0), splat(0)};
        for (size_t e = moves.first[o]; e < moves.first[o + 1]; e++)
            EACH_VECTOR(s, u) {
                vec exponent = get_wide(s, in, (size_t)moves.inputs[e] * VECTORS(s) + u).exponent;
                vec move = lifted_edge_value(s, r, is_varying, &moves, e, u);
                if (is_varying) exponent = pick(equal(move, splat(0)), top[u], exponent);
                top[u] = vmax(top[u], exponent);
            }
        for (size_t e = moves.first[o]; e < moves.first[o + 1]; e++)
            EACH_VECTOR(s, u) {
                wide from = get_wide(s, in, (size_t)moves.inputs[e] * VECTORS(s) + u);
                vec move = lifted_edge_value(s, r, is_varying, &moves, e, u),
                    drop = from.exponent - top[u];
                if (is_varying) drop = vmin(drop, splat(0));
                sums[u] = fmadd(times_power_of_two(move, drop, HEADROOM), from.mantissa, sums[u]);
            }
        EACH_VECTOR(s, u) {
            wide sum = widen(sums[u], splat(-2 * HEADROOM));
            put_wide(s, out, o * VECTORS(s) + u, (wide){sum.mantissa, sum.exponent + top[u]});
        }
    }
}
