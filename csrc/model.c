/* Whole sequences under a prepared model. */
#include "arena.h"
#include "chain.h"

typedef struct {
    hmmseg_block block;
    int64_t stop;
    double *enter, *leave;
    void *rest;
} call;

static void set_up(call *c, arena *memory, const hmmseg_model *model, const void *x, size_t n) {
    c->stop = (int64_t)n;
    c->block =
        (hmmseg_block){.length = n, .source = model->source, .stops = &c->stop, .n_stops = 1};
    c->block.source.data = x;
    c->enter = carve(memory, model->n_states, sizeof(double));
    c->leave = carve(memory, model->n_states, sizeof(double));
    c->rest = carve(memory, 0, 1);
    if (memory->memory) release(memory);
}

static size_t work_bytes(const hmmseg_model *model, size_t n) {
    call c;
    arena sizes = arena_over(NULL);
    if (n == 0 || n > HMMSEG_MAX_BLOCK) return 1;
    /* Of all lengths up to n, one that leaves the most over from the lanes needs the most. */
    set_up(&c, &sizes, model, NULL, round_up(n, 256) + 15);
    const hmmseg_kernels *kernels = model->kernels;
    size_t best = model->best ? kernels->work_bytes(HMMSEG_VITERBI, model->best, &c.block) : 0;
    size_t sums =
        model->sums ? kernels->work_bytes(HMMSEG_FORWARD_BACKWARD, model->sums, &c.block) : 0;
    return sizes.used + (best > sums ? best : sums);
}

static int64_t viterbi(const hmmseg_model *model, const void *x, size_t n, int32_t *path,
                       void *work) {
    call c;
    arena memory = arena_over(work);
    if (n == 0 || n > HMMSEG_MAX_BLOCK) return n ? HMMSEG_TOO_LONG : HMMSEG_POSSIBLE;
    set_up(&c, &memory, model, x, n);
    const hmmseg_route routes[] = {HMMSEG_FLOORED, HMMSEG_EXACT};
    int64_t status = HMMSEG_DOUBTFUL;
    for (int i = !hmmseg_chain_may_underflow(model->best); status == HMMSEG_DOUBTFUL; i++) {
        c.block.route = routes[i];
        status = model->kernels->max_plus(model->best, &c.block, c.rest, c.enter, c.leave,
                                          (hmmseg_path){path, sizeof *path}, NULL, 0);
    }
    return status;
}

static int64_t posterior(const hmmseg_model *model, const void *x, size_t n, double *table,
                         double *log_likelihood, void *work) {
    call c;
    arena memory = arena_over(work);
    *log_likelihood = 0;
    if (n == 0 || n > HMMSEG_MAX_BLOCK) return n ? HMMSEG_TOO_LONG : HMMSEG_POSSIBLE;
    set_up(&c, &memory, model, x, n);
    double parts[2];
    hmmseg_forward_output forward = {c.enter, parts, NULL};
    hmmseg_backward_output backward = {.previous_leave = c.leave, .posterior = table};
    const hmmseg_route routes[] = {HMMSEG_SCALED, HMMSEG_FLOORED, HMMSEG_EXACT};
    int64_t status = HMMSEG_DOUBTFUL;
    for (int i = !hmmseg_chain_may_underflow(model->sums) ? 2
                 : table                                  ? 1
                                                          : 0;
         status == HMMSEG_DOUBTFUL; i++) {
        c.block.route = routes[i];
        status =
            model->kernels->sum_product(model->sums, &c.block, c.rest, &forward,
                                        table || routes[i] == HMMSEG_FLOORED ? &backward : NULL);
    }
    *log_likelihood = parts[0];
    return status;
}

hmmseg_model hmmseg_model_of(const hmmseg_kernels *kernels, const hmmseg_chain *best,
                             const hmmseg_chain *sums, hmmseg_source source) {
    return (hmmseg_model){HMMSEG_MODEL_VERSION,
                          (best ? best : sums)->n_states,
                          work_bytes,
                          viterbi,
                          posterior,
                          kernels,
                          best,
                          sums,
                          source};
}
