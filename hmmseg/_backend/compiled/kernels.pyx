# cython: language_level=3, freethreading_compatible=True, auto_pickle=False
"""The C kernels behind the backend protocol. C trusts every size, so each is checked here."""

cimport cython
from cpython.buffer cimport (
    PyBUF_C_CONTIGUOUS,
    PyBUF_FORMAT,
    PyBUF_STRIDES,
    PyBUF_WRITABLE,
    PyBuffer_IsContiguous,
    PyBuffer_Release,
    PyObject_GetBuffer,
)
from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport int32_t, int64_t, uintptr_t
from libc.stdlib cimport free, malloc
from libc.string cimport memcpy, memset, strchr

from hmmseg._backend.compiled.core cimport *
from hmmseg.api cimport hmmseg_model

import numpy as np

from hmmseg._backend.protocol import Doubtful, FoundNodes, Outcome
from hmmseg._backend.threads import stop_if_abandoned

cdef object empty = np.empty, INT32 = np.dtype(np.int32)
cdef object NO_LIKELIHOODS = np.empty(0)

cdef enum:
    MOST_ARRAYS = 32
    READ = 0


include "loan.pxi"


cdef class Chain:
    cdef const hmmseg_kernels *kernels
    cdef const hmmseg_chain *chain
    cdef void *memory
    cdef readonly size_t n_states, n_slots
    cdef readonly bint may_underflow

    def __cinit__(self, Kernels owner not None, log_start not None, pattern, moves not None):
        cdef hmmseg_semiring semiring = (
            HMMSEG_MAX_PLUS if isinstance(self, MaxPlus) else HMMSEG_SUM_PRODUCT
        )
        cdef Loan loan = Loan.__new__(Loan)
        cdef hmmseg_pattern layout
        self.n_slots = loan.pattern(pattern, &layout)
        self.kernels, self.n_states = owner.kernels, layout.n_states
        cdef const double *start = loan.floats(log_start, self.n_states, READ)
        cdef const double *matrix = loan.floats(moves, self.n_slots, READ)
        self.memory = malloc(hmmseg_chain_bytes(&layout, semiring, matrix))
        if self.memory == NULL:
            raise MemoryError(f"cannot lay out a chain of {self.n_states} states")
        self.chain = hmmseg_chain_init(self.memory, &layout, semiring, start, matrix,
                                       loan.interrupt())
        if self.chain == NULL:
            loan.check(HMMSEG_STOPPED)
        self.may_underflow = hmmseg_chain_may_underflow(self.chain)

    def __dealloc__(self):
        free(self.memory)


@cython.final
cdef class SumProduct(Chain):
    def forward(self, block, filtered=None):
        cdef Loan loan = Loan.__new__(Loan)
        cdef hmmseg_block span
        loan.block(block, self.n_states, self.n_slots, &span)
        return self.run(loan, &span, filtered, NULL)

    def forward_backward(self, block, *, posterior=None, modes=None, chosen=None, confidence=None,
                         gains=None, logs=None, counts=None):
        cdef Loan loan = Loan.__new__(Loan)
        cdef hmmseg_block span
        cdef hmmseg_backward_output output
        cdef size_t n_states = self.n_states
        loan.block(block, self.n_states, self.n_slots, &span)
        memset(&output, 0, sizeof(output))
        output.posterior = loan.floats(posterior, span.length * n_states, PyBUF_WRITABLE)
        loan.path(modes, span.length, PyBUF_WRITABLE, &output.mode)
        if chosen is not None:
            loan.path(chosen, span.length, READ, &output.chosen)
            output.confidence = loan.floats(confidence, span.length, PyBUF_WRITABLE)
        if gains is not None:
            output.gains = loan.floats(gains.out, span.length * n_states, PyBUF_WRITABLE)
            output.log_posterior_weight = gains.log_posterior
            output.posterior_weight = gains.posterior
            output.log_density_weight = gains.log_density
        if logs is not None:
            size = span.length * n_states
            output.log_posterior = loan.required(logs.posterior, size, PyBUF_WRITABLE)
            output.log_density = loan.required(logs.density, size, PyBUF_WRITABLE)
            output.log_beta = loan.required(logs.beta, size, PyBUF_WRITABLE)
            output.log_onward = loan.required(logs.onward, size, PyBUF_WRITABLE)
        if counts is not None:
            starts, moves, emissions = counts
            output.start_counts = loan.required(starts, n_states, PyBUF_WRITABLE)
            output.move_counts = loan.floats(moves, self.n_slots, PyBUF_WRITABLE)
            if emissions is not None:
                output.emission_statistics = loan.statistics(emissions, n_states, &span.source)
        return self.run(loan, &span, None, &output)

    cdef run(self, Loan loan, hmmseg_block *span, filtered, hmmseg_backward_output *backward):
        cdef hmmseg_forward_output forward
        cdef hmmseg_task task = HMMSEG_FORWARD_BACKWARD if backward else HMMSEG_FORWARD
        cdef int64_t impossible_at
        next_enter, log_likelihoods = empty(self.n_states), empty(span.n_stops + 1)
        previous_leave = empty(self.n_states) if backward else None
        forward.next_enter = loan.floats(next_enter, self.n_states, PyBUF_WRITABLE)
        forward.log_likelihoods = loan.floats(log_likelihoods, span.n_stops + 1, PyBUF_WRITABLE)
        forward.filter = loan.floats(filtered, span.length * self.n_states, PyBUF_WRITABLE)
        if backward:
            backward.previous_leave = loan.floats(previous_leave, self.n_states, PyBUF_WRITABLE)
        cdef void *work = loan.work(self.kernels.work_bytes(task, self.chain, span))
        with nogil:
            impossible_at = self.kernels.sum_product(self.chain, span, work, &forward, backward)
        loan.check(impossible_at)
        if impossible_at != HMMSEG_POSSIBLE:
            previous_leave = None
        return Outcome(impossible_at, next_enter, previous_leave, log_likelihoods)


@cython.final
cdef class MaxPlus(Chain):
    def forward(self, block):
        return self.run(block, None, None, 0)

    def forward_backward(self, block, path=None, best_scores=None, n_best=HMMSEG_MAX_BLOCK):
        states = empty(block.stop - block.start, np.int32) if path is None else path
        return self.run(block, states, best_scores, n_best)

    cdef run(self, block, states, best_scores, size_t n_best):
        cdef Loan loan = Loan.__new__(Loan)
        cdef hmmseg_block span
        cdef hmmseg_path path
        cdef hmmseg_task task = HMMSEG_FORWARD if states is None else HMMSEG_VITERBI
        cdef int64_t impossible_at
        loan.block(block, self.n_states, self.n_slots, &span)
        loan.path(states, span.length, PyBUF_WRITABLE, &path)
        next_enter, previous_leave = empty(self.n_states), empty(self.n_states)
        cdef double *enter = loan.floats(next_enter, self.n_states, PyBUF_WRITABLE)
        cdef double *leave = loan.floats(previous_leave, self.n_states, PyBUF_WRITABLE)
        cdef double *best = loan.floats(best_scores, span.length * self.n_states, PyBUF_WRITABLE)
        cdef void *work = loan.work(self.kernels.work_bytes(task, self.chain, &span))
        with nogil:
            impossible_at = self.kernels.max_plus(self.chain, &span, work, enter, leave, path,
                                                  best, n_best)
        loan.check(impossible_at)
        if states is None or impossible_at != HMMSEG_POSSIBLE:
            previous_leave = None
        return Outcome(impossible_at, next_enter, previous_leave, NO_LIKELIHOODS)

    def settle(self, best_scores, n_survivors, int32_t following):
        cdef Loan loan = Loan.__new__(Loan)
        cdef size_t length = len(best_scores)
        if following > <int32_t>self.n_states:
            raise ValueError(f"there is no state {following}")
        return self.settled(loan, length, loan.required(best_scores, length * self.n_states, READ),
                            loan.int32s(n_survivors, length, PyBUF_WRITABLE), following)

    def advance(self, source, enter, best_scores, n_survivors, size_t first, size_t stop):
        cdef Loan loan = Loan.__new__(Loan)
        cdef hmmseg_block span
        cdef size_t n_states = self.n_states, capacity = len(n_survivors)
        memset(&span, 0, sizeof(span))
        span.length = len(source[1])
        if not (first <= stop <= capacity and 1 <= span.length <= min(capacity - stop, <size_t>1 << 16)):
            raise ValueError("a chunk must be short and fit its table")
        loan.source(source, span.length, n_states, &span.source)
        cdef double *entering = loan.required(enter, n_states, PyBUF_WRITABLE)
        cdef double *rows = loan.required(best_scores, capacity * n_states, PyBUF_WRITABLE)
        cdef int32_t *counts = loan.int32s(n_survivors, capacity, PyBUF_WRITABLE)
        span.enter, span.interrupt = entering, loan.interrupt()
        # Two boundaries and a path come first in the kernel's memory.
        cdef size_t own = 2 * n_states + span.length
        cdef size_t n_bytes = self.kernels.work_bytes(HMMSEG_VITERBI, self.chain, &span)
        cdef double *work = <double *>loan.work(8 * own + n_bytes)
        cdef hmmseg_path path = hmmseg_path(work + 2 * n_states, 4)
        cdef int64_t status = self.kernels.max_plus(self.chain, &span, work + own, work,
                                                    work + n_states, path, rows + stop * n_states,
                                                    span.length)
        loan.check(status)
        if status != HMMSEG_POSSIBLE:
            return None
        memcpy(entering, work, n_states * sizeof(double))
        memset(counts + stop, 0, span.length * sizeof(int32_t))
        return self.settled(loan, stop + span.length - first, rows + first * n_states,
                            counts + first, -1)

    cdef settled(self, Loan loan, size_t length, const double *rows, int32_t *counts,
                 int32_t following):
        cdef size_t own = 3 * self.n_states + 2
        cdef int32_t *work = <int32_t *>loan.work((own + length) * sizeof(int32_t))
        length = hmmseg_settle(self.chain, length, rows, counts, following, work, work + own)
        path = empty(length, INT32)
        cdef Py_buffer view
        if length:
            PyObject_GetBuffer(path, &view, PyBUF_WRITABLE)
            memcpy(view.buf, work + own, length * sizeof(int32_t))
            PyBuffer_Release(&view)
        return path

    def find_nodes(self, best_scores, size_t max_order, bint is_end):
        cdef Loan loan = Loan.__new__(Loan)
        cdef size_t length = len(best_scores), capacity = length + self.n_states
        cdef int64_t n_done
        cdef const double *rows = loan.required(best_scores, length * self.n_states, READ)
        positions, orders, strong_orders = empty((3, capacity), np.int64)
        states = empty(capacity, INT32)
        cdef hmmseg_nodes nodes
        nodes.count, nodes.capacity = 0, capacity
        nodes.positions = loan.int64s(positions, capacity, PyBUF_WRITABLE)
        nodes.orders = loan.int64s(orders, capacity, PyBUF_WRITABLE)
        nodes.strong_orders = loan.int64s(strong_orders, capacity, PyBUF_WRITABLE)
        nodes.states = loan.int32s(states, capacity, PyBUF_WRITABLE)
        cdef void *work = loan.work(self.kernels.nodes_bytes(self.n_states, length))
        cdef hmmseg_interrupt interrupt = loan.interrupt()
        with nogil:
            n_done = self.kernels.find_nodes(self.chain, length, rows, max_order, is_end, work,
                                             &nodes, interrupt)
        loan.check(n_done)
        found = slice(nodes.count)
        return FoundNodes(n_done, positions[found], states[found], orders[found],
                          strong_orders[found])


include "handle.pxi"


@cython.final
cdef class Kernels:
    """The backend for one instruction set."""

    cdef const hmmseg_kernels *kernels

    def __cinit__(self, int isa):
        self.kernels = hmmseg_kernels_for(<hmmseg_isa>isa)
        if self.kernels == NULL:
            raise ValueError(f"instruction set {isa} is not available")

    def sum_product(self, log_start, pattern, moves):
        return SumProduct(self, log_start, pattern, moves)

    def max_plus(self, start_scores, pattern, move_scores):
        return MaxPlus(self, start_scores, pattern, move_scores)

    def handle(self, MaxPlus best, SumProduct sums, source):
        return Handle(self, best, sums, source)

    def draw(self, cumulative, rows, uniforms):
        cdef Loan loan = Loan.__new__(Loan)
        cdef size_t length = len(rows), n_outcomes = cumulative.shape[1]
        draws = np.zeros(length, np.int32)
        cdef const double *table = loan.floats(cumulative, len(cumulative) * n_outcomes, READ)
        cdef const int32_t *row = loan.numbers(rows, length, 0, len(cumulative), READ)
        cdef const double *uniform = loan.required(uniforms, length, READ)
        cdef int32_t *out = loan.numbers(draws, length, 0, n_outcomes, PyBUF_WRITABLE)
        with nogil:
            hmmseg_draw(length, n_outcomes, table, row, uniform, out)
        return draws

    def walk(self, pattern, moves not None, states, uniforms not None, logs=None):
        cdef Loan loan = Loan.__new__(Loan)
        cdef hmmseg_pattern layout
        cdef hmmseg_varying steps
        cdef size_t n_steps = len(uniforms)
        cdef const double *log_beta = NULL
        cdef const double *log_onward = NULL
        loan.varying(moves, n_steps, loan.pattern(pattern, &layout), &steps)
        cdef const double *uniform = loan.floats(uniforms, n_steps, READ)
        cdef int32_t *path = loan.numbers(states, n_steps + 1, -1, layout.n_states, PyBUF_WRITABLE)
        if path[0] < 0:
            raise ValueError("a walk needs its first state")
        if logs is not None:
            log_beta = loan.required(logs.beta, n_steps * layout.n_states, READ)
            log_onward = loan.required(logs.onward, n_steps * layout.n_states, READ)
        with nogil:
            hmmseg_walk(n_steps, &layout, steps, log_beta, log_onward, uniform, path)

    def tally(self, pattern, block, path, visits, moves, sums):
        cdef Loan loan = Loan.__new__(Loan)
        cdef hmmseg_pattern layout
        cdef hmmseg_block span
        cdef size_t n_slots = loan.pattern(pattern, &layout), n_states = layout.n_states
        loan.block(block, n_states, n_slots, &span)
        cdef const int32_t *states = loan.numbers(path, span.length + 1, 0, n_states, READ)
        cdef double *by_state = loan.required(visits, n_states, PyBUF_WRITABLE)
        cdef double *by_slot = loan.required(moves, n_slots, PyBUF_WRITABLE)
        cdef double *statistics = loan.statistics(sums, n_states, &span.source)
        if statistics == NULL and span.source.kind in (HMMSEG_TABLE, HMMSEG_GAUSSIAN):
            raise ValueError("a tally of this source needs room for its statistics")
        cdef double *work = <double *>loan.work(8 * n_states * span.source.width)
        with nogil:
            hmmseg_tally(&layout, &span, states, work, by_state, by_slot, statistics)

    def block_weights(self, size_t k, pattern, moves not None, logs, out):
        cdef Loan loan = Loan.__new__(Loan)
        cdef hmmseg_pattern layout
        cdef hmmseg_varying steps
        cdef size_t n_blocks = len(out), n_steps = n_blocks + k - 2
        if not 2 <= k <= 64 or pattern.n_states ** int(k) > HMMSEG_MAX_SLOTS:
            raise ValueError(f"a kernel cannot take blocks of {k} states")
        loan.varying(moves, n_steps, loan.pattern(pattern, &layout), &steps)
        cdef size_t size = n_steps * layout.n_states, n_slots = layout.n_states**k
        cdef const double *posterior = loan.required(logs.posterior, size, READ)
        cdef const double *beta = loan.required(logs.beta, size, READ)
        cdef const double *onward = loan.required(logs.onward, size, READ)
        cdef double *weights = loan.required(out, n_blocks * n_slots, PyBUF_WRITABLE)
        cdef double *work = <double *>loan.work(8 * (n_slots + k * layout.n_states**2))
        with nogil:
            hmmseg_block_weights(n_blocks, k, &layout, steps, posterior, beta, onward, work,
                                 weights)

    def scan(self, entries, scores, path, size_t max_length, size_t n_starts):
        cdef Loan loan = Loan.__new__(Loan)
        cdef size_t length = len(scores), n_states = len(entries) - 1
        if not (1 <= n_states <= 4096 and n_starts <= length and 1 <= max_length <= length):
            raise ValueError("a scan's windows must lie within its scores")
        stops = empty(n_starts, np.int64)
        cdef const double *ways_in = loan.required(entries, (n_states + 1) * n_states, READ)
        cdef const double *rows = loan.required(scores, length * n_states, READ)
        cdef const int32_t *states = loan.numbers(path, length, 0, n_states, READ)
        cdef int64_t *out = loan.int64s(stops, n_starts, PyBUF_WRITABLE)
        cdef void *work = loan.work(self.kernels.scan_bytes(n_states, max_length))
        with nogil:
            self.kernels.scan(n_states, ways_in, length, rows, states, max_length, n_starts, work,
                              out)
        return stops


def available():
    """Return the backend of each instruction set that this processor has, by name, best last."""
    return {
        hmmseg_kernels_for(<hmmseg_isa>isa).name.decode(): Kernels(isa)
        for isa in range(<int>HMMSEG_AVX512 + 1)
        if hmmseg_kernels_for(<hmmseg_isa>isa) != NULL
    }
