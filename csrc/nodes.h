/* Nodes and their least orders.
 *
 * A link holds, for each state at one position, the set of states at an earlier one that lie on a
 * best path to it. Position u is a node by the time T if the link from u to T + 1 has a state that
 * is in every set but the empty ones. That time never falls as u rises, so the link is kept for a
 * sliding window: as one from each of its early positions to a fixed middle, and one from there on.
 */

#define TIE 1e-9
#define LOW_ORDERS 24 /* beyond these, the sliding window is quicker */

/* Passed by value, so that small sizes are compile-time constants. */
typedef struct {
    size_t n_states, n_words; /* words in a set */
    bool is_few;              /* at most 8 states: a link is one word, with a byte for each set */
} link_shape;

#define EACH_BYTE 0x0101010101010101u

/* Links of few states, one at a time or a vector of them. */
#define DEFINE_FEW_LINKS(word, joined, in_all_sets, in_any_set)                    \
    INLINE word joined(size_t n_states, word earlier, word later) {                \
        word link = (later & EACH_BYTE) * (earlier & 0xff);                        \
        for (size_t i = 1; i < n_states; i++)                                      \
            link |= (later >> i & EACH_BYTE) * (earlier >> 8 * i & 0xff);          \
        return link;                                                               \
    }                                                                              \
    INLINE word in_any_set(size_t n_states, word link) {                           \
        for (size_t half = 4; half > 0; half /= 2)                                 \
            if (half < n_states) link |= link >> 8 * half;                         \
        return link & 0xff;                                                        \
    }                                                                              \
    INLINE word in_all_sets(size_t n_states, word link) { /* but the empty ones */ \
        const uint64_t low = 0x7f * EACH_BYTE;                                     \
        word is_empty = ~(((link & low) + low) | link | low);                      \
        link |= (is_empty << 1) - (is_empty >> 7);                                 \
        for (size_t half = 4; half > 0; half /= 2)                                 \
            if (half < n_states) link &= link >> 8 * half;                         \
        return link & 0xff;                                                        \
    }
DEFINE_FEW_LINKS(uint64_t, few_joined, few_in_all, few_in_any)
DEFINE_FEW_LINKS(vec_bits, each_joined, each_in_all, each_in_any)

INLINE size_t link_words(link_shape s) { return s.is_few ? 1 : s.n_states * s.n_words; }

typedef struct {
    uint64_t *steps, *fronts;       /* a link for each position */
    uint64_t *back, *spare, *whole; /* links */
    uint64_t *common, *any, *found; /* sets */
    double *best;
    watch *watch;
} link_memory;

static link_memory carve_links(arena *from, size_t n_states, size_t length) {
    size_t set = round_up(n_states, 64) / 8, link = n_states * set;
    link_memory m = {0};
    m.steps = carve(from, length, link), m.fronts = carve(from, length, link);
    m.back = carve(from, 1, link), m.spare = carve(from, 1, link), m.whole = carve(from, 1, link);
    m.common = carve(from, 1, set), m.any = carve(from, 1, set), m.found = carve(from, 1, set);
    m.best = carve(from, n_states, sizeof *m.best);
    return m;
}

static size_t nodes_bytes(size_t n_states, size_t length) {
    arena sizes = arena_over(NULL);
    carve_links(&sizes, n_states, length);
    return sizes.used;
}

INLINE void find_step(link_shape s, const hmmseg_chain *chain, const double *restrict scores,
                      double *restrict best, uint64_t *restrict link) {
    const move_table moves = chain->moves[BACKWARD];
    bool is_full = !chain->has_gaps;
    double least = chain->moves[FORWARD].lead_margin - 2 * TIE;
    for (size_t j = 0; j < s.n_states; j++) best[j] = -0x1p1000;
    memset(link, 0, link_words(s) * sizeof *link);
    for (int pass = 0; pass < 2; pass++)
        for (size_t i = 0; i < s.n_states; i++) {
            if (is_full && scores[i] < least) continue;
            size_t first = moves.first[i];
            for (size_t e = 0; e < moves.first[i + 1] - first; e++) {
                size_t j = is_full ? e : (size_t)moves.inputs[first + e];
                double score = scores[i] + moves.values[first + e];
                if (pass == 0) best[j] = score > best[j] ? score : best[j];
                else if (s.is_few) link[0] |= (uint64_t)(score >= best[j] - TIE) << (8 * j + i);
                else link[j * s.n_words + i / 64] |= (uint64_t)(score >= best[j] - TIE) << i % 64;
            }
        }
}

/* The same for few states and WIDTH positions. */
INLINE void find_steps(link_shape s, const hmmseg_chain *chain, const double *scores,
                       uint64_t *links) {
    const double *moves = chain->moves[FORWARD].dense;
    vec rows[8], found = splat(0);
    for (size_t i = 0; i < s.n_states; i++) {
        vec row = splat(0);
        for (size_t t = 0; t < WIDTH; t++) ELEMENT(row, t) = scores[t * s.n_states + i];
        rows[i] = row;
    }
    for (size_t j = 0; j < s.n_states; j++, moves += chain->pitch) {
        vec best = splat(-0x1p1000);
        for (size_t i = 0; i < s.n_states; i++) best = vmax(rows[i] + moves[i], best);
        for (size_t i = 0; i < s.n_states; i++) {
            vec with_state = from_bits(to_bits(found) | (uint64_t)1 << (8 * j + i));
            found = pick(less(rows[i] + moves[i], best - TIE), found, with_state);
        }
    }
    memcpy(links, &found, sizeof found);
}

INLINE void copy_link(link_shape s, uint64_t *to, const uint64_t *from) {
    for (size_t i = 0; i < link_words(s); i++) to[i] = from[i];
}

INLINE void join_links(link_shape s, watch *watcher, const uint64_t *earlier, const uint64_t *later,
                       uint64_t *restrict joined) {
    spend(watcher, 4 * s.n_states * s.n_words);
    if (s.is_few) {
        joined[0] = few_joined(s.n_states, earlier[0], later[0]);
        return;
    }
    size_t n_sets = 0;
    for (size_t j = 0; j < s.n_states; j++, later += s.n_words, joined += s.n_words) {
        for (size_t w = 0; w < s.n_words; w++) joined[w] = 0;
        for (size_t word = 0; word < s.n_words; word++)
            for (uint64_t bits = later[word]; bits; bits &= bits - 1, n_sets++) {
                const uint64_t *set = earlier + (64 * word + lowest_bit(bits)) * s.n_words;
                for (size_t w = 0; w < s.n_words; w++) joined[w] |= set[w];
            }
    }
    spend(watcher, n_sets * s.n_words);
}

/* Finds the states in all of the link's sets, and those in any. True if some state is in all. */
INLINE bool compare_sets(link_shape s, const uint64_t *link, uint64_t *restrict common,
                         uint64_t *restrict any) {
    if (s.is_few) {
        any[0] = few_in_any(s.n_states, link[0]);
        return (common[0] = few_in_all(s.n_states, link[0]) & any[0]) != 0;
    }
    uint64_t has_common = 0;
    for (size_t w = 0; w < s.n_words; w++) common[w] = UINT64_MAX, any[w] = 0;
    for (size_t j = 0; j < s.n_states; j++, link += s.n_words) {
        uint64_t is_live = 0;
        for (size_t w = 0; w < s.n_words; w++) is_live |= link[w];
        for (size_t w = 0; w < s.n_words; w++) {
            common[w] &= is_live ? link[w] : UINT64_MAX;
            any[w] |= link[w];
        }
    }
    for (size_t w = 0; w < s.n_words; w++) has_common |= common[w] &= any[w];
    return has_common != 0;
}

INLINE void add_node(hmmseg_nodes *out, size_t u, size_t state, size_t order, int64_t strong) {
    size_t at = out->count++;
    out->positions[at] = (int64_t)u, out->states[at] = (int32_t)state;
    out->orders[at] = (int64_t)order, out->strong_orders[at] = strong;
}

/* Lists the nodes at u, given its first link with one, in m.whole. Only ties make for more nodes
 * later. Returns false if rows past the table are needed. */
INLINE bool list_nodes(link_shape s, link_memory m, size_t u, size_t time, size_t last,
                       bool is_last_known, hmmseg_nodes *out) {
    size_t link = link_words(s), first = out->count;
    for (size_t w = 0; w < s.n_words; w++) m.found[w] = 0;
    for (;; time++) {
        uint64_t is_open = 0;
        for (size_t w = 0; w < s.n_words; w++) {
            for (uint64_t bits = m.common[w] & ~m.found[w]; bits; bits &= bits - 1)
                add_node(out, u, 64 * w + lowest_bit(bits), time - u, -1);
            m.found[w] = m.common[w];
            is_open |= m.common[w] ^ m.any[w];
        }
        if (!is_open && out->count == first + 1) out->strong_orders[first] = (int64_t)(time - u);
        if (!is_open || (time == last && is_last_known)) return true;
        if (time == last) return out->count = first, false;
        join_links(s, m.watch, m.whole, m.steps + (time + 1) * link, m.spare);
        copy_link(s, m.whole, m.spare);
        compare_sets(s, m.whole, m.common, m.any);
    }
}

typedef struct {
    uint64_t orders[LANES]; /* LOW_ORDERS if not found */
    uint64_t states[LANES]; /* the set of those on a best path, at that order */
} low_nodes;

/* Where orders are low, a sliding window spends its time on branches that cannot be foreseen. This
 * takes a group of positions through one order after another, until each has a node.
 * Returns whether the first has. */
INLINE bool find_low_orders(link_shape s, const uint64_t *steps, low_nodes *restrict nodes) {
    vec_bits links[2], open[2], orders[2], states[2];
    for (size_t u = 0; u < 2; u++) {
        memcpy(links + u, steps + u * WIDTH, sizeof *links);
        orders[u] = states[u] = to_bits(splat(0)), open[u] = ~states[u];
    }
    for (size_t order = 1; order <= LOW_ORDERS; order++) {
        for (size_t u = 0; u < 2; u++) {
            vec_bits next;
            states[u] = (states[u] & ~open[u]) | (each_in_any(s.n_states, links[u]) & open[u]);
            open[u] &= -((each_in_all(s.n_states, links[u]) - 1) >> 63);
            orders[u] -= open[u];
            memcpy(&next, steps + u * WIDTH + order, sizeof next);
            links[u] = each_joined(s.n_states, links[u], next);
        }
        if (!any(less(splat(0), from_bits((open[0] | open[1]) & to_bits(splat(1)))))) break;
    }
    memcpy(nodes->orders, orders, sizeof orders), memcpy(nodes->states, states, sizeof states);
    return nodes->orders[0] < LOW_ORDERS;
}

INLINE size_t slide_links(link_shape s, const hmmseg_chain *chain, size_t length,
                          const double *scores, size_t max_order, bool is_end, link_memory m,
                          hmmseg_nodes *out) {
    size_t link = link_words(s), middle = 0, time = 0;
    /* Small links are local, so that they can live in registers. */
    uint64_t back[1] = {0}, spare[1], whole[1], common[1], any[1], found[1];
    double best[8];
    if (s.is_few) {
        m.back = back, m.spare = spare, m.whole = whole, m.best = best;
        m.common = common, m.any = any, m.found = found;
    }
    size_t t = 0;
    for (; s.is_few && chain->moves[FORWARD].dense && t + WIDTH <= length; t += WIDTH) {
        spend(m.watch, 2 * s.n_states * s.n_states);
        find_steps(s, chain, scores + t * s.n_states, m.steps + t);
    }
    for (; t < length; t++) {
        spend(m.watch, 2 * chain->n_edges + link);
        find_step(s, chain, scores + t * s.n_states, m.best, m.steps + t * link);
    }

    /* fronts[t] leads from t to `middle`, and `back` from there to time + 1, if that is further. */
    low_nodes low;
    for (size_t u = 0, low_stop = 0, next_try = 0; u < length; u++) {
        if (out->count + s.n_states > out->capacity) return u;
        if (s.is_few && u == next_try && u + LANES + LOW_ORDERS <= length) {
            low_stop = u + LANES;
            next_try = u + (find_low_orders(s, m.steps + u, &low) ? LANES : 8 * LANES);
        }
        if (u < low_stop) {
            uint64_t order = low.orders[u % LANES], states = low.states[u % LANES];
            if (order < LOW_ORDERS && order <= max_order && states && !(states & (states - 1))) {
                add_node(out, u, lowest_bit(states), order, (int64_t)order);
                continue;
            }
        }
        bool is_capped = max_order < length - u;
        size_t last = is_capped ? u + max_order : length - 1;
        if (u >= middle) {
            time = time > u ? time : u, middle = time + 1;
            copy_link(s, m.fronts + time * link, m.steps + time * link);
            for (t = time; t-- > u;)
                join_links(s, m.watch, m.steps + t * link, m.fronts + (t + 1) * link,
                           m.fronts + t * link);
        }
        for (;;) {
            if (time < middle) copy_link(s, m.whole, m.fronts + u * link);
            else join_links(s, m.watch, m.fronts + u * link, m.back, m.whole);
            if (compare_sets(s, m.whole, m.common, m.any)) {
                if (!list_nodes(s, m, u, time, last, is_capped || is_end, out)) return u;
                break;
            }
            if (time == last && !is_capped) return is_end ? length : u;
            if (time == last) break;
            if (++time > middle) join_links(s, m.watch, m.back, m.steps + time * link, m.spare);
            else copy_link(s, m.spare, m.steps + time * link);
            copy_link(s, m.back, m.spare);
        }
    }
    return length;
}

OUTLINE size_t run_nodes(const hmmseg_chain *chain, size_t length, const double *best_scores,
                         size_t max_order, int is_end, link_memory m, hmmseg_nodes *nodes) {
    size_t n_states = chain->n_states, n_done;
    hmmseg_nodes out = *nodes;
#define FIND(states, words, few)                                                                 \
    slide_links((link_shape){states, words, few}, chain, length, best_scores, max_order, is_end, \
                m, &out)
    if (n_states == 2) n_done = FIND(2, 1, true);
    else if (n_states == 3) n_done = FIND(3, 1, true);
    else if (n_states == 4) n_done = FIND(4, 1, true);
    else if (n_states == 5) n_done = FIND(5, 1, true);
    else if (n_states == 6) n_done = FIND(6, 1, true);
    else if (n_states == 7) n_done = FIND(7, 1, true);
    else if (n_states == 8) n_done = FIND(8, 1, true);
    else if (n_states <= 64) n_done = FIND(n_states, 1, false);
    else n_done = FIND(n_states, round_up(n_states, 64) / 64, false);
    nodes->count = out.count;
    return n_done;
}

static int64_t find_nodes(const hmmseg_chain *chain, size_t length, const double *best_scores,
                          size_t max_order, int is_end, void *work, hmmseg_nodes *nodes,
                          hmmseg_interrupt interrupt) {
    volatile int64_t n_done = HMMSEG_STOPPED;
    watch w = {.interrupt = interrupt};
    arena from = arena_over(work);
    link_memory m = carve_links(&from, chain->n_states, length);
    m.watch = &w;
    if (!setjmp(w.way_out))
        n_done = (int64_t)run_nodes(chain, length, best_scores, max_order, is_end, m, nodes);
    release(&from);
    return n_done;
}
