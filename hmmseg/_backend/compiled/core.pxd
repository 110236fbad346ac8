# The declarations of hmmseg.h, which gives their contracts.

from libc.stdint cimport int32_t, int64_t

from hmmseg.api cimport hmmseg_model


cdef extern from "hmmseg.h" nogil:
    enum:
        HMMSEG_MAX_STATES
        HMMSEG_MAX_SLOTS
        HMMSEG_MAX_COLUMNS
        HMMSEG_MAX_BLOCK
        HMMSEG_POSSIBLE
        HMMSEG_DOUBTFUL
        HMMSEG_STOPPED

    ctypedef struct hmmseg_interrupt:
        int (*should_stop)(void *context) noexcept nogil
        void *context

    ctypedef struct hmmseg_pattern:
        size_t n_states
        const int64_t *first
        const int32_t *targets

    ctypedef struct hmmseg_chain:
        pass

    ctypedef enum hmmseg_semiring:
        HMMSEG_SUM_PRODUCT
        HMMSEG_MAX_PLUS

    size_t hmmseg_chain_bytes(const hmmseg_pattern *pattern, hmmseg_semiring semiring,
                              const double *moves)
    const hmmseg_chain *hmmseg_chain_init(void *memory, const hmmseg_pattern *pattern,
                                          hmmseg_semiring semiring, const double *log_start,
                                          const double *moves, hmmseg_interrupt interrupt)
    int hmmseg_chain_may_underflow(const hmmseg_chain *chain)

    ctypedef struct hmmseg_varying:
        const double *values
        const int32_t *index

    ctypedef enum hmmseg_source_kind:
        HMMSEG_SCORES
        HMMSEG_TABLE
        HMMSEG_GAUSSIAN
        HMMSEG_MIXTURE
        HMMSEG_LINEAR

    ctypedef struct hmmseg_source:
        hmmseg_source_kind kind
        const void *data
        size_t symbol_bytes
        size_t width
        const double *parameters
        size_t n_components
        size_t n_slopes
        const int32_t *pins
        const double *pin_scores

    size_t hmmseg_statistics_size(const hmmseg_source *source)

    ctypedef enum hmmseg_route:
        HMMSEG_EXACT

    ctypedef struct hmmseg_block:
        size_t length
        hmmseg_source source
        hmmseg_varying varying
        const int64_t *stops
        size_t n_stops
        const double *enter
        const double *leave
        hmmseg_route route
        int is_serial
        hmmseg_interrupt interrupt

    ctypedef struct hmmseg_path:
        void *states
        size_t state_bytes

    ctypedef struct hmmseg_forward_output:
        double *next_enter
        double *log_likelihoods
        double *filter

    ctypedef struct hmmseg_backward_output:
        double *previous_leave
        double *posterior
        hmmseg_path mode
        hmmseg_path chosen
        double *confidence
        double *gains
        double log_posterior_weight
        double posterior_weight
        double log_density_weight
        double *log_posterior
        double *log_density
        double *log_beta
        double *log_onward
        double *start_counts
        double *move_counts
        double *emission_statistics

    ctypedef enum hmmseg_task:
        HMMSEG_FORWARD
        HMMSEG_FORWARD_BACKWARD
        HMMSEG_VITERBI

    ctypedef struct hmmseg_nodes:
        size_t count
        size_t capacity
        int64_t *positions
        int64_t *orders
        int64_t *strong_orders
        int32_t *states

    ctypedef struct hmmseg_kernels:
        const char *name
        size_t (*work_bytes)(hmmseg_task task, const hmmseg_chain *chain,
                             const hmmseg_block *block) noexcept nogil
        int64_t (*sum_product)(const hmmseg_chain *chain, const hmmseg_block *block, void *work,
                               const hmmseg_forward_output *forward,
                               const hmmseg_backward_output *backward) noexcept nogil
        int64_t (*max_plus)(const hmmseg_chain *chain, const hmmseg_block *block, void *work,
                            double *next_enter, double *previous_leave,
                            hmmseg_path path, double *best_scores, size_t n_best) noexcept nogil
        size_t (*nodes_bytes)(size_t n_states, size_t length) noexcept nogil
        int64_t (*find_nodes)(const hmmseg_chain *chain, size_t length, const double *best_scores,
                              size_t max_order, int is_end, void *work, hmmseg_nodes *nodes,
                              hmmseg_interrupt interrupt) noexcept nogil
        size_t (*scan_bytes)(size_t n_states, size_t max_length) noexcept nogil
        void (*scan)(size_t n_states, const double *entries, size_t length, const double *scores,
                     const int32_t *path, size_t max_length, size_t n_starts, void *work,
                     int64_t *stops) noexcept nogil

    ctypedef enum hmmseg_isa:
        HMMSEG_SCALAR
        HMMSEG_BASELINE
        HMMSEG_AVX2
        HMMSEG_AVX512

    const hmmseg_kernels *hmmseg_kernels_for(hmmseg_isa isa)

    hmmseg_model hmmseg_model_of(const hmmseg_kernels *kernels, const hmmseg_chain *best,
                                 const hmmseg_chain *sums, hmmseg_source source)

    void hmmseg_draw(size_t length, size_t n_outcomes, const double *cumulative,
                     const int32_t *rows, const double *uniforms, int32_t *draws)
    void hmmseg_tally(const hmmseg_pattern *pattern, const hmmseg_block *block, const int32_t *path,
                      double *work, double *visits, double *moves, double *statistics)
    void hmmseg_walk(size_t n_steps, const hmmseg_pattern *pattern, hmmseg_varying moves,
                     const double *log_beta, const double *log_onward, const double *uniforms,
                     int32_t *states)
    void hmmseg_block_weights(size_t n_blocks, size_t k, const hmmseg_pattern *pattern,
                              hmmseg_varying moves, const double *log_posterior,
                              const double *log_beta, const double *log_onward, double *work,
                              double *weights)

    size_t hmmseg_settle(const hmmseg_chain *chain, size_t length, const double *best_scores,
                         int32_t *n_survivors, int32_t next, int32_t *work, int32_t *path)
