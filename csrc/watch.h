/* Leaving a long call that its caller has interrupted. Kernels hold nothing that needs freeing. */
#ifndef HMMSEG_WATCH_H
#define HMMSEG_WATCH_H

#include <setjmp.h>

#include "hmmseg.h"

#define WORK_BETWEEN_ASKING (1 << 24) /* in units of about a nanosecond */

typedef struct {
    hmmseg_interrupt interrupt;
    size_t unasked;
    jmp_buf way_out;
} watch;

static inline void spend(watch *w, size_t work) {
    if ((w->unasked += work) < WORK_BETWEEN_ASKING) return;
    w->unasked = 0;
    if (w->interrupt.should_stop && w->interrupt.should_stop(w->interrupt.context))
        longjmp(w->way_out, 1);
}

#endif
