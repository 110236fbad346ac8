/* Nodes and their least orders.
 *
 * A link holds, for each state at one position, the set of states at an earlier one that lie on a
 * best path to it. Position u is a node by the time T if the link from u to T + 1 has a state that
 * is in every set but the empty ones. That time never falls as u rises, so the link is kept for a
 * sliding window: as one from each of its early positions to a fixed middle, and one from there on.
 */
#include <math.h>
#include <string.h>

#include "arena.h"
#include "chain.h"
#include "compiler.h"

#define TIE 1e-9

/* Passed by value, so that small sizes are compile-time constants. */
typedef struct {
    size_t n_states, n_words; /* words in a set */
    bool is_few;              /* at most 8 states: a link is one word, with a byte for each set */
} size;

#define EACH_BYTE 0x0101010101010101u

INLINE size_t link_words(size s) { return s.is_few ? 1 : s.n_states * s.n_words; }

typedef struct {
    uint64_t *steps, *fronts;       /* a link for each position */
    uint64_t *back, *spare, *whole; /* links */
    uint64_t *common, *any, *found; /* sets */
    double *best;
} memory;

static memory lay_out(arena *from, size_t n_states, size_t length) {
    size_t set = round_up(n_states, 64) / 8, link = n_states * set;
    memory m;
    m.steps = carve(from, length, link), m.fronts = carve(from, length, link);
    m.back = carve(from, 1, link), m.spare = carve(from, 1, link), m.whole = carve(from, 1, link);
    m.common = carve(from, 1, set), m.any = carve(from, 1, set), m.found = carve(from, 1, set);
    m.best = carve(from, n_states, sizeof *m.best);
    return m;
}

size_t hmmseg_nodes_bytes(size_t n_states, size_t length) {
    arena sizes = arena_over(NULL);
    lay_out(&sizes, n_states, length);
    return sizes.used;
}

INLINE void find_step(size s, const hmmseg_chain *chain, bool is_full,
                      const double *restrict scores, double *restrict best,
                      uint64_t *restrict link) {
    const move_table moves = chain->moves[BACKWARD];
    bool skips = is_full && !s.is_few;
    double least = chain->moves[FORWARD].lead_margin - 2 * TIE;
    for (size_t j = 0; j < s.n_states; j++) best[j] = -0x1p1000;
    memset(link, 0, link_words(s) * sizeof *link);
    for (int pass = 0; pass < 2; pass++)
        for (size_t i = 0; i < s.n_states; i++) {
            if (skips && scores[i] < least) continue;
            size_t first = is_full ? i * s.n_states : moves.first[i];
            for (size_t e = 0; e < (is_full ? s.n_states : moves.first[i + 1] - first); e++) {
                size_t j = is_full ? e : (size_t)moves.inputs[first + e];
                double score = scores[i] + moves.values[first + e];
                if (pass == 0) best[j] = score > best[j] ? score : best[j];
                else if (s.is_few) link[0] |= (uint64_t)(score >= best[j] - TIE) << (8 * j + i);
                else link[j * s.n_words + i / 64] |= (uint64_t)(score >= best[j] - TIE) << i % 64;
            }
        }
}

INLINE void copy_link(size s, uint64_t *to, const uint64_t *from) {
    for (size_t i = 0; i < link_words(s); i++) to[i] = from[i];
}

INLINE void join(size s, const uint64_t *earlier, const uint64_t *later,
                 uint64_t *restrict joined) {
    if (s.is_few) {
        joined[0] = 0;
        for (size_t i = 0; i < s.n_states; i++)
            joined[0] |= (later[0] >> i & EACH_BYTE) * (earlier[0] >> 8 * i & 0xff);
        return;
    }
    for (size_t j = 0; j < s.n_states; j++, later += s.n_words, joined += s.n_words) {
        for (size_t w = 0; w < s.n_words; w++) joined[w] = 0;
        for (size_t word = 0; word < s.n_words; word++)
            for (uint64_t bits = later[word]; bits; bits &= bits - 1) {
                const uint64_t *set = earlier + (64 * word + lowest_bit(bits)) * s.n_words;
                for (size_t w = 0; w < s.n_words; w++) joined[w] |= set[w];
            }
    }
}

/* Finds the states in all of the link's sets, and those in any. True if some state is in all. */
INLINE bool compare_sets(size s, const uint64_t *link, uint64_t *restrict common,
                         uint64_t *restrict any) {
    if (s.is_few) {
        uint64_t low = 0x7f * EACH_BYTE, is_empty = ~(((link[0] & low) + low) | link[0] | low);
        uint64_t in_all = link[0] | (is_empty >> 7) * 0xff, in_any = link[0];
        for (size_t half = 4; half > 0; half /= 2)
            if (half < s.n_states) in_all &= in_all >> 8 * half, in_any |= in_any >> 8 * half;
        any[0] = in_any & 0xff;
        return (common[0] = in_all & any[0]) != 0;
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

/* Lists the nodes at u, given its first link with one, in m.whole. Only ties make for more nodes
 * later. Returns false if rows past the table are needed. */
INLINE bool list_nodes(size s, memory m, size_t u, size_t time, size_t last, bool is_last_known,
                       hmmseg_nodes *out) {
    size_t link = link_words(s), first = out->count;
    for (size_t w = 0; w < s.n_words; w++) m.found[w] = 0;
    for (;; time++) {
        uint64_t is_open = 0;
        for (size_t w = 0; w < s.n_words; w++) {
            for (uint64_t bits = m.common[w] & ~m.found[w]; bits; bits &= bits - 1) {
                out->positions[out->count] = (int64_t)u;
                out->states[out->count] = (int32_t)(64 * w + lowest_bit(bits));
                out->orders[out->count] = (int64_t)(time - u);
                out->strong_orders[out->count++] = -1;
            }
            m.found[w] = m.common[w];
            is_open |= m.common[w] ^ m.any[w];
        }
        if (!is_open && out->count == first + 1) out->strong_orders[first] = (int64_t)(time - u);
        if (!is_open || (time == last && is_last_known)) return true;
        if (time == last) return out->count = first, false;
        join(s, m.whole, m.steps + (time + 1) * link, m.spare);
        copy_link(s, m.whole, m.spare);
        compare_sets(s, m.whole, m.common, m.any);
    }
}

INLINE size_t find_nodes(size s, const hmmseg_chain *chain, size_t length, const double *scores,
                         size_t max_order, bool is_end, memory m, hmmseg_nodes *out) {
    size_t link = link_words(s), middle = 0, time = 0;
    /* Small links are local, so that they can live in registers. */
    uint64_t back[1] = {0}, spare[1], whole[1], common[1], any[1], found[1];
    double best[8];
    if (s.is_few) m = (memory){m.steps, m.fronts, back, spare, whole, common, any, found, best};
    for (size_t t = 0; t < length; t++) {
        if (chain->has_gaps)
            find_step(s, chain, false, scores + t * s.n_states, m.best, m.steps + t * link);
        else find_step(s, chain, true, scores + t * s.n_states, m.best, m.steps + t * link);
    }

    /* fronts[t] leads from t to `middle`, and `back` from there to time + 1, if that is further. */
    for (size_t u = 0; u < length; u++) {
        if (out->count + s.n_states > out->capacity) return u;
        if (u == middle) {
            time = time > u ? time : u, middle = time + 1;
            copy_link(s, m.fronts + time * link, m.steps + time * link);
            for (size_t t = time; t-- > u;)
                join(s, m.steps + t * link, m.fronts + (t + 1) * link, m.fronts + t * link);
        }
        bool is_capped = max_order < length - u;
        size_t last = is_capped ? u + max_order : length - 1;
        for (;;) {
            if (time < middle) copy_link(s, m.whole, m.fronts + u * link);
            else join(s, m.fronts + u * link, m.back, m.whole);
            if (compare_sets(s, m.whole, m.common, m.any)) {
                if (!list_nodes(s, m, u, time, last, is_capped || is_end, out)) return u;
                break;
            }
            if (time == last && !is_capped) return is_end ? length : u;
            if (time == last) break;
            if (++time > middle) join(s, m.back, m.steps + time * link, m.spare);
            else copy_link(s, m.spare, m.steps + time * link);
            copy_link(s, m.back, m.spare);
        }
    }
    return length;
}

size_t hmmseg_find_nodes(const hmmseg_chain *chain, size_t length, const double *best_scores,
                         size_t max_order, int is_end, void *work, hmmseg_nodes *nodes) {
    size_t n_states = chain->n_states, n_done;
    arena from = arena_over(work);
    memory m = lay_out(&from, n_states, length);
    hmmseg_nodes out = *nodes;
#define FIND(states, words, few) \
    find_nodes((size){states, words, few}, chain, length, best_scores, max_order, is_end, m, &out)
    if (n_states == 2) n_done = FIND(2, 1, true);
    else if (n_states == 3) n_done = FIND(3, 1, true);
    else if (n_states == 4) n_done = FIND(4, 1, true);
    else if (n_states == 8) n_done = FIND(8, 1, true);
    else if (n_states < 8) n_done = FIND(n_states, 1, true);
    else if (n_states <= 64) n_done = FIND(n_states, 1, false);
    else n_done = FIND(n_states, round_up(n_states, 64) / 64, false);
    nodes->count = out.count;
    return n_done;
}
