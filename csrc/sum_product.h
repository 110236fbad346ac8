/* The sum-product kernel: forward over a block's runs, then back. */

/* False if doubtful, as is the next. */
static bool forward_run_of(plan *p, size_t i, const hmmseg_forward_output *output) {
    double *next_enter = i + 1 < p->n_runs ? p->inner_enter : output->next_enter;
    return run_forward(&p->runs[i], output, enter_of(p, i), next_enter);
}

static bool smooth(plan *p, const hmmseg_forward_output *forward,
                   const hmmseg_backward_output *output) {
    outcome result = DONE;
    do {
        bool is_retry = result == NEVER_MET;
        size_t i = p->n_runs;
        clear_statistics(&p->runs[0], output);
        do {
            i--;
            result = run_backward(&p->runs[i], output, is_retry, leave_of(p, i),
                                  i ? p->inner_leave : output->previous_leave);
        } while (result == DONE && i > 0);
        if (result == OUT_OF_RANGE && !(widen_run(&p->runs[i]) && forward_run_of(p, i, forward)))
            return false;
    } while (result != DONE);
    return true;
}

/* Whether computing the densities again takes less time than a tape that outgrows the cache. */
static bool suits_rescoring(const run *r) {
    const hmmseg_source *source = &r->block->source;
    bool is_cheap =
        source->kind <= HMMSEG_TABLE || (source->kind != HMMSEG_MIXTURE && source->width <= 2);
    return is_cheap && r->n_states >= 16 && r->length * r->n_states >= 1 << 17;
}

OUTLINE int64_t run_sum_product(plan *p, const hmmseg_forward_output *forward,
                                const hmmseg_backward_output *backward) {
    for (size_t i = 0; i < p->n_runs; i++) {
        p->runs[i].tapes_filter = !backward || !(backward->gains || backward->log_posterior);
        p->runs[i].tapes_densities =
            backward && !(p->runs[i].tapes_filter && suits_rescoring(&p->runs[i]));
        p->runs[i].table = forward->filter;
        if (!forward_run_of(p, i, forward)) return HMMSEG_DOUBTFUL;
    }
    if (backward && first_impossible(p) == HMMSEG_POSSIBLE && !smooth(p, forward, backward))
        return HMMSEG_DOUBTFUL;
    forward->log_likelihoods[p->runs[0].block->n_stops] = 0;
    for (size_t i = 0; i < p->n_runs; i++) add_open_parts(&p->runs[i], forward->log_likelihoods);
    return first_impossible(p);
}

static int64_t sum_product(const hmmseg_chain *chain, const hmmseg_block *block, void *work,
                           const hmmseg_forward_output *forward,
                           const hmmseg_backward_output *backward) {
    const volatile unsigned float_mode = flush_subnormals();
    volatile int64_t status = HMMSEG_STOPPED;
    plan p;
    arena memory = arena_over(work);
    make_plan(&p, &memory, backward ? HMMSEG_FORWARD_BACKWARD : HMMSEG_FORWARD, chain, block);
    if (!setjmp(p.work.watch.way_out)) status = run_sum_product(&p, forward, backward);
    end_streams();
    release(&memory);
    restore_float_mode(float_mode);
    return status;
}
