/* hmmseg: the recursions of a hidden Markov model, one block of data at a time.
 *
 * A block is a stretch of one or more sequences laid end to end. A kernel takes the boundary
 * vectors at the block's edges and returns those that its neighbours need, so work can be resumed
 * or spread over threads. Kernels never allocate, print or keep state.
 *
 * K is the number of states. Arrays are row-major and must not overlap. Logs are natural: -inf
 * forbids a state or a move, and NaN and +inf are not allowed. */
#ifndef HMMSEG_H
#define HMMSEG_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Within these limits no size computed by a kernel overflows 64 bits. */
#define HMMSEG_MAX_STATES 65536
#define HMMSEG_MAX_SLOTS 67108864
#define HMMSEG_MAX_COLUMNS 1048576 /* times the components of a mixture */
#define HMMSEG_MAX_BLOCK 16777216

/* What a kernel returns when every position can be reached. */
#define HMMSEG_POSSIBLE (-1)
/* What a recursion returns when a route that is not exact cannot vouch for its results. */
#define HMMSEG_DOUBTFUL (-3)
/* What a recursion returns once it is interrupted. */
#define HMMSEG_STOPPED (-4)

/* Unless `should_stop` is NULL, a long call asks it every few hundredths of a second. */
typedef struct {
    int (*should_stop)(void *context);
    void *context;
} hmmseg_interrupt;

/* ---- The transition operator ---- */

/* The moves that a chain may make. Each has a slot in an array of values. */
typedef struct {
    size_t n_states;
    /* [K + 1]: state i moves through slots first[i] to first[i + 1], of which there is at least
     * one. NULL for a dense matrix, in which the move from i to j has slot i * K + j. */
    const int64_t *first;
    const int32_t *targets; /* [slots], rising within each state */
} hmmseg_pattern;

typedef struct hmmseg_chain hmmseg_chain;

typedef enum {
    HMMSEG_SUM_PRODUCT, /* moves are probabilities whose rows sum to 1 */
    HMMSEG_MAX_PLUS     /* moves are scores, rounded to multiples of 2^-36 like the start */
} hmmseg_semiring;

size_t hmmseg_chain_bytes(const hmmseg_pattern *pattern, hmmseg_semiring semiring,
                          const double *moves);

/* Lays a chain out in `memory`, which must outlive it. The chain is read-only from then on. A step
 * will cost O(moves allowed), or O(K) if the chain stays put or else jumps to any state alike. */
const hmmseg_chain *hmmseg_chain_init(void *memory, /* hmmseg_chain_bytes() */
                                      const hmmseg_pattern *pattern, hmmseg_semiring semiring,
                                      const double *log_start,     /* [K] */
                                      const double *moves,         /* [slots] */
                                      hmmseg_interrupt interrupt); /* gives NULL */

/* Whether a move is forbidden or so faint that HMMSEG_EXACT may have to take its slow way. */
int hmmseg_chain_may_underflow(const hmmseg_chain *chain);

/* Moves that change with time. They stand in for those of the chain, which must have been laid out
 * with each slot's least value among the moves that are allowed. */
typedef struct {
    const double *values; /* [matrices][slots]; NULL if the chain does not change */
    const int32_t *index; /* [length + 1]: the matrix of the move into each position */
} hmmseg_varying;

/* ---- Where scores come from ---- */

typedef enum {
    HMMSEG_SCORES,
    HMMSEG_TABLE,
    HMMSEG_GAUSSIAN,
    HMMSEG_MIXTURE,
    HMMSEG_LINEAR
} hmmseg_source_kind;

typedef struct {
    hmmseg_source_kind kind;
    /* SCORES:   double [length][K], the log densities.
     * TABLE:    uint8_t, int32_t or int64_t [length], rows of the table.
     *           Any other value reads the last row.
     * GAUSSIAN: double [length][width]; a NaN is missing.
     *           A value too far out to tell the widest states apart scores -inf.
     * MIXTURE:  double [length][width], none missing or so far out.
     * LINEAR:   double [width][length], finite terms of an exponential family.
     *           A NaN among them scores -inf. */
    const void *data;
    size_t symbol_bytes; /* TABLE: 1, 4 or 8 */
    size_t width;        /* TABLE: rows. Others: columns. */
    /* TABLE:    [width][2K + 1]: the log densities, their largest, and exp of the differences.
     * GAUSSIAN: [K][width][3]: a, b, c, for the sum over columns of c - ((x - a) * b)^2.
     * MIXTURE:  [K][n_components][width][n_slopes + 2], the same for densities that are added up.
     *           With `width` slopes, b is a row of a lower triangular matrix that multiplies x - a.
     * LINEAR:   [K][width], a coefficient for each term. A term that is 0 adds nothing. */
    const double *parameters;
    size_t n_components, n_slopes; /* MIXTURE: at least 1; and 1 or `width` */

    /* Known states: the row pins[t] of pin_scores, each entry 0 or -inf, is added to the scores. */
    const int32_t *pins;      /* [length], or NULL */
    const double *pin_scores; /* [][K], the first row all 0 */
} hmmseg_source;

/* The doubles that each state has among the emission statistics. */
static inline size_t hmmseg_statistics_size(const hmmseg_source *source) {
    if (source->kind == HMMSEG_MIXTURE)
        return source->n_components * source->width * (source->n_slopes + 2);
    return source->width * (source->kind == HMMSEG_GAUSSIAN ? 3 : 1);
}

/* What a recursion does about states that fall very far behind. */
typedef enum {
    HMMSEG_EXACT,  /* sum_product redoes that stretch with a separate exponent for each state */
    HMMSEG_SCALED, /* sum_product gives up */
    /* They are lifted to a floor, which makes all weights upper bounds and lets the chain forget.
     * If no block of a sequence is doubtful going both ways, the best path is the exact one, and
     * the floor has added under 1e-120 of the likelihood. Posteriors under that are 0. The filter,
     * best_scores and the outputs that are logs must not be asked for. */
    HMMSEG_FLOORED,
    /* For sum_product going forward only: a floor 2^80 times as high. What the floor adds to the
     * likelihood grows at least as much, so if the likelihood hardly grows, it was negligible. */
    HMMSEG_RAISED
} hmmseg_route;

typedef struct {
    size_t length; /* at least 1 */
    hmmseg_source source;
    hmmseg_varying varying;
    const int64_t *stops; /* where sequences end: strictly rising, in 1..length */
    size_t n_stops;
    /* [K] log weights of the first position's state, given all that came before it. NULL if a
     * sequence starts here. Like those of `leave`, they are at most 0. */
    const double *enter;
    /* [K] log weights of the state just past the block, given all from there on. NULL if nothing
     * is known of what follows. */
    const double *leave;
    hmmseg_route route;
    int is_serial; /* a hint that the chain forgets too slowly for the block to be cut up */
    hmmseg_interrupt interrupt;
} hmmseg_block;

/* ---- What comes out. Any pointer may be NULL unless it says otherwise. ----
 *
 * A long block's filter or posterior is written past the caches if it starts at a multiple of 64
 * bytes. That is quicker for a table that they could not hold. */

typedef struct {
    void *states;       /* [length] */
    size_t state_bytes; /* 1 or 4 */
} hmmseg_path;

typedef struct {
    double *next_enter;      /* [K], required */
    double *log_likelihoods; /* [n_stops + 1], required: of each sequence's part in the block */
    double *filter;          /* [length][K] */
} hmmseg_forward_output;

typedef struct {
    double *previous_leave; /* [K], required */
    double *posterior;      /* [length][K] */
    hmmseg_path mode;       /* the lowest state within 1e-12 of the most probable */

    hmmseg_path chosen; /* an input: `confidence` [length] gets the posterior of these states */
    double *confidence;

    /* [length][K]: the weighted sum of log posterior, posterior and log density, but for a constant
     * at each position. A zero weight deletes its term. */
    double *gains;
    double log_posterior_weight, posterior_weight, log_density_weight;

    /* [length][K], all or none, and free of underflow. Log densities are relative to the best
     * among possible states, and at most 0. Given all the data, the move from i at t to j has its
     * prior probability times exp(log_onward[t][j] - log_beta[t][i]). */
    double *log_posterior, *log_density, *log_beta, *log_onward;

    /* Expected counts, both or neither. Moves are those out of each position of the block, and
     * are left at 0 if they change with time. */
    double *start_counts; /* [K] */
    double *move_counts;  /* [slots] */
    /* TABLE:    [width][K] expected counts of each row.
     * GAUSSIAN: [K][width][3] weight, mean, and sum of squared deviations from that mean.
     * MIXTURE:  the same in the shape of the parameters, with products of deviations for squares.
     * LINEAR:   [K][width] weighted sums of the terms. */
    double *emission_statistics;
} hmmseg_backward_output;

typedef struct {
    size_t count, capacity;
    int64_t *positions, *orders, *strong_orders; /* the last is -1 if the node is never strong */
    int32_t *states;
} hmmseg_nodes;

/* ---- The kernels ---- */

typedef enum { HMMSEG_FORWARD, HMMSEG_FORWARD_BACKWARD, HMMSEG_VITERBI } hmmseg_task;

/* Each recursion takes O(length * moves allowed) time and `work` of work_bytes() bytes. It returns
 * HMMSEG_POSSIBLE, or the first position that no path reaches. Then the log-likelihoods (-inf for
 * that sequence) and next_enter still hold, and other outputs are unspecified. */
typedef struct {
    const char *name;
    size_t (*work_bytes)(hmmseg_task task, const hmmseg_chain *chain, const hmmseg_block *block);

    /* Sum-product, forward only or (with `backward`) both ways. */
    int64_t (*sum_product)(const hmmseg_chain *chain, const hmmseg_block *block, void *work,
                           const hmmseg_forward_output *forward,
                           const hmmseg_backward_output *backward);

    /* The best path, identical on every instruction set. At each step the best score among
     * reachable states is taken out and the rest are rounded to multiples of 2^-36. Ties go to
     * the lowest state, from the last position backward. The path continues into the best state
     * of `leave`. Without path.states only next_enter is found, and the task is HMMSEG_FORWARD.
     * With them, `best_scores` [length][K] may ask for the score of the best path to each state,
     * less the largest at its position. At least its last n_best rows are written. */
    int64_t (*max_plus)(const hmmseg_chain *chain, const hmmseg_block *block, void *work,
                        double *next_enter, double *previous_leave, hmmseg_path path,
                        double *best_scores, size_t n_best);

    size_t (*nodes_bytes)(size_t n_states, size_t length);

    /* Appends the nodes of order at most max_order, and returns how many positions it has finished.
     * It stops where fewer than K places are left or, unless `is_end`, where it needs more rows.
     * The chain and the scores are as for hmmseg_settle, but scores within 1e-9 tie. */
    int64_t (*find_nodes)(const hmmseg_chain *chain, size_t length, const double *best_scores,
                          size_t max_order, int is_end, void *work, hmmseg_nodes *nodes,
                          hmmseg_interrupt interrupt); /* gives HMMSEG_STOPPED */

    size_t (*scan_bytes)(size_t n_states, size_t max_length);

    /* For each of the first n_starts positions, finds the least stop, or else -1, of a window of at
     * most max_length in which every best path must touch `path`, however it enters and leaves.
     * `entries` [K + 1][K] holds the move scores and then the start scores. O(length * K^3). */
    void (*scan)(size_t n_states, const double *entries, size_t length, const double *scores,
                 const int32_t *path, size_t max_length, size_t n_starts, void *work,
                 int64_t *stops);
} hmmseg_kernels;

typedef enum { HMMSEG_SCALAR, HMMSEG_BASELINE, HMMSEG_AVX2, HMMSEG_AVX512 } hmmseg_isa;

/* The kernels for `isa`, or NULL if this build or this processor lacks it. */
const hmmseg_kernels *hmmseg_kernels_for(hmmseg_isa isa);

/* ---- Whole sequences: the way in for most callers ---- */

#define HMMSEG_MODEL_VERSION 1
#define HMMSEG_TOO_LONG (-2) /* over HMMSEG_MAX_BLOCK */

/* A prepared model. It is read-only, so threads may share it, each with its own `work`. Later
 * versions only append members. `x` is as hmmseg_source.data. The last two functions return
 * HMMSEG_POSSIBLE, HMMSEG_TOO_LONG, or the first position that no path reaches. */
typedef struct hmmseg_model hmmseg_model;
struct hmmseg_model {
    size_t version, n_states;
    size_t (*work_bytes)(const hmmseg_model *model, size_t n); /* enough for any length up to n */
    int64_t (*viterbi)(const hmmseg_model *model, const void *x, size_t n, int32_t *path,
                       void *work);
    /* `table` is [n][K], or NULL for the log-likelihood alone. */
    int64_t (*posterior)(const hmmseg_model *model, const void *x, size_t n, double *table,
                         double *log_likelihood, void *work);

    const hmmseg_kernels *kernels;
    const hmmseg_chain *best, *sums;
    hmmseg_source source;
};

/* `best` is a max-plus chain for `viterbi`, and `sums` a sum-product one for `posterior`. One may
 * be NULL. They and the source's parameters must outlive the model. */
hmmseg_model hmmseg_model_of(const hmmseg_kernels *kernels, const hmmseg_chain *best,
                             const hmmseg_chain *sums, hmmseg_source source);

/* ---- Smaller kernels ---- */

/* Inverse-transform sampling: draws[t] is the number of entries of row rows[t] of `cumulative`
 * that are at most uniforms[t], and less than n_outcomes. */
void hmmseg_draw(size_t length, size_t n_outcomes, const double *cumulative, /* [][n_outcomes] */
                 const int32_t *rows, const double *uniforms, int32_t *draws);

/* Replaces each negative entry of `states` [n_steps + 1] but the first by a draw that follows the
 * entry before it. Step t has uniforms[t] and matrix moves.index[t]. With
 * log_beta and log_onward [n_steps][K] from sum_product, the path is a posterior one. */
void hmmseg_walk(size_t n_steps, const hmmseg_pattern *pattern, hmmseg_varying moves,
                 const double *log_beta, const double *log_onward, const double *uniforms,
                 int32_t *states);

/* weights[t][word][last] is the posterior probability, rounded to a multiple of 2^-36, that the k
 * states from t are those of `word` and then `last`. A word is k - 1 states, as a number whose
 * lowest digit is the first. The moves and the logs are those of hmmseg_walk for n_blocks + k - 2
 * steps. Needs k >= 2, and `work` of K^(k-1) + (k - 1) K^2 doubles. */
void hmmseg_block_weights(size_t n_blocks, size_t k, const hmmseg_pattern *pattern,
                          hmmseg_varying moves, const double *log_posterior, const double *log_beta,
                          const double *log_onward, double *work, double *weights);

/* Counts along `path` [length + 1], whose last entry is the state that follows the block, or any
 * state if a sequence ends there. Only the block's source and stops are read. The outputs must be 0
 * on entry: visits [K], moves [slots], which leave out those without a slot, and `statistics` as
 * emission_statistics above, or NULL unless TABLE or GAUSSIAN. `work` is [K * width]. */
void hmmseg_tally(const hmmseg_pattern *pattern, const hmmseg_block *block, const int32_t *path,
                  double *work, double *visits, double *moves, double *statistics);

/* Writes the start of the best path that nothing to come can change, and returns its length.
 * `next` is the state that follows, or K if the sequence ends, or -1 if that is not known.
 * n_survivors [length] is 0 for a new row, and keeps what later calls need so as not to repeat
 * this one's work. `work` is [3K + 2]. The chain is a max-plus one that does not change with
 * time, and best_scores [length][K] are as max_plus gives them. */
size_t hmmseg_settle(const hmmseg_chain *chain, size_t length, const double *best_scores,
                     int32_t *n_survivors, int32_t next, int32_t *work, int32_t *path);

#ifdef __cplusplus
}
#endif
#endif
