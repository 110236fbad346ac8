# cython: language_level=3, freethreading_compatible=True, auto_pickle=False
"""The C kernels behind the backend protocol. C trusts every size, so each is checked here."""

cimport cython
from cpython.buffer cimport (
    PyBUF_C_CONTIGUOUS,
    PyBUF_FORMAT,
    PyBUF_WRITABLE,
    PyBuffer_Release,
    PyObject_GetBuffer,
)
from libc.stdint cimport int32_t, int64_t, uintptr_t
from libc.stdlib cimport free, malloc
from libc.string cimport memset, strchr

from hmmseg._backend.compiled.core cimport *

import numpy as np

from hmmseg._backend.protocol import Outcome

cdef object empty = np.empty
cdef object NO_LIKELIHOODS = np.empty(0)

cdef enum:
    MOST_ARRAYS = 32
    READ = 0


cdef class Chain


@cython.final
cdef class Loan:
    """The memory that one kernel call uses. It is given back when this object goes."""

    cdef Py_buffer views[MOST_ARRAYS]
    cdef int n_views

    def __dealloc__(self):
        for i in range(self.n_views):
            PyBuffer_Release(&self.views[i])

    cdef Py_buffer *view(self, array, size_t count, const char *formats, int flags) except NULL:
        if self.n_views == MOST_ARRAYS:
            raise ValueError("a kernel got too many arrays")
        cdef Py_buffer *view = &self.views[self.n_views]
        PyObject_GetBuffer(array, view, PyBUF_C_CONTIGUOUS | PyBUF_FORMAT | flags)
        self.n_views += 1
        cdef const char *format = view.format + (view.format[0] == b"=" or view.format[0] == b"<")
        if (
            format[0] == 0
            or format[1] != 0
            or strchr(formats, format[0]) == NULL
            or <size_t>view.len != count * view.itemsize
            or <uintptr_t>view.buf % view.itemsize
        ):
            raise ValueError(f"a kernel needs {count} aligned items of type {formats.decode()}")
        return view

    cdef double *required(self, array, size_t count, int flags) except NULL:
        return <double *>self.view(array, count, b"d", flags).buf

    cdef double *floats(self, array, size_t count, int flags) except? NULL:
        return NULL if array is None else self.required(array, count, flags)

    cdef int32_t *numbers(self, array, size_t count, int32_t least, int64_t limit,
                          int flags) except NULL:
        """Borrow whole numbers, each at least `least` and below `limit`."""
        view = self.view(array, count, b"i" if sizeof(long) == 8 else b"il", flags)
        cdef int32_t *numbers = <int32_t *>view.buf
        cdef int32_t lowest = least, highest = least
        cdef size_t i
        for i in range(count):
            lowest, highest = min(lowest, numbers[i]), max(highest, numbers[i])
        if lowest < least or highest >= limit:
            raise ValueError(f"a kernel needs numbers from {least} to {limit - 1}")
        return numbers

    cdef int64_t *rising(self, array, size_t count, int64_t least, int64_t most) except NULL:
        view = self.view(array, count, b"ql" if sizeof(long) == 8 else b"q", READ)
        cdef int64_t *numbers = <int64_t *>view.buf
        cdef size_t i
        for i in range(count):
            if not (numbers[i - 1] if i else least - 1) < numbers[i] <= most:
                raise ValueError(f"a kernel needs numbers that rise from {least} to {most}")
        return numbers

    cdef size_t pattern(self, pattern, hmmseg_pattern *to) except 0:
        """Return the number of slots."""
        to.n_states, to.first, to.targets = pattern.n_states, NULL, NULL
        cdef size_t n_slots = pattern.n_slots
        if not (1 <= to.n_states <= HMMSEG_MAX_STATES and 1 <= n_slots <= HMMSEG_MAX_SLOTS):
            raise ValueError(f"a kernel cannot take {to.n_states} states and {n_slots} moves")
        if n_slots != to.n_states * to.n_states:
            to.first = self.rising(pattern.first, to.n_states + 1, 0, n_slots)
            to.targets = self.numbers(pattern.targets, n_slots, 0, to.n_states, READ)
            if to.first[0] != 0 or to.first[to.n_states] != <int64_t>n_slots:
                raise ValueError("a pattern's states must share out all its slots")
        return n_slots

    cdef int varying(self, varying, size_t length, size_t n_slots, hmmseg_varying *to) except -1:
        to.values, to.index = NULL, NULL
        if varying is not None:
            values, index = varying
            to.values = self.floats(values, len(values) * n_slots, READ)
            to.index = self.numbers(index, length, 0, len(values), READ)
        return 0

    cdef void *work(self, size_t n_bytes) except NULL:
        # NumPy asks for huge pages, which a long tape needs.
        return self.view(empty(n_bytes // 8 + 1), n_bytes // 8 + 1, b"d", PyBUF_WRITABLE).buf

    cdef int path(self, states, size_t count, int flags, hmmseg_path *path) except -1:
        path.states = NULL
        if states is not None:
            view = self.view(states, count, b"bi" if sizeof(long) == 8 else b"bil", flags)
            path.states, path.state_bytes = view.buf, view.itemsize
        return 0

    cdef int source(self, source, size_t length, size_t n_states, hmmseg_source *to) except -1:
        kind, data, parameters, _, pins, _ = source
        to.pins, to.pin_scores = NULL, NULL
        if pins is not None:
            scores, index = pins
            to.pin_scores = self.required(scores, len(scores) * n_states, READ)
            to.pins = self.numbers(index, length, 0, len(scores), READ)
        to.kind, to.width, to.symbol_bytes, to.parameters = kind, 1, 0, NULL
        if to.kind == HMMSEG_SCORES:
            to.data = self.view(data, length * n_states, b"d", READ).buf
            return 0
        to.width = len(parameters) if to.kind == HMMSEG_TABLE else parameters.shape[1]
        if to.kind == HMMSEG_TABLE and to.width >= 1:
            view = self.view(data, length, b"Bql" if sizeof(long) == 8 else b"Bq", READ)
            to.data, to.symbol_bytes = view.buf, view.itemsize
            to.parameters = self.floats(parameters, to.width * (2 * n_states + 1), READ)
        elif to.kind == HMMSEG_GAUSSIAN and 1 <= to.width <= HMMSEG_MAX_COLUMNS:
            to.data = self.view(data, length * to.width, b"d", READ).buf
            to.parameters = self.floats(parameters, n_states * to.width * 3, READ)
        else:
            raise ValueError(f"a kernel cannot read a source of kind {kind} and width {to.width}")
        return 0

    cdef int block(self, block, Chain chain, hmmseg_block *to) except -1:
        cdef size_t n_states = chain.n_states
        start, stop, source, stops, enter, leave = block
        to.length, to.n_stops = stop - start, len(stops)
        if not 1 <= to.length <= HMMSEG_MAX_BLOCK:
            raise ValueError(f"a kernel cannot take a block of {to.length} positions")
        self.source(source, to.length, n_states, &to.source)
        self.varying(source[5], to.length + 1, chain.n_slots, &to.varying)
        to.stops = self.rising(stops, to.n_stops, 1, to.length)
        to.enter = self.floats(enter, n_states, READ)
        to.leave = self.floats(leave, n_states, READ)
        return 0


cdef class Chain:
    cdef const hmmseg_kernels *kernels
    cdef const hmmseg_chain *chain
    cdef void *memory
    cdef readonly size_t n_states, n_slots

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
        self.chain = hmmseg_chain_init(self.memory, &layout, semiring, start, matrix)

    def __dealloc__(self):
        free(self.memory)


@cython.final
cdef class SumProduct(Chain):
    def forward(self, block, filtered=None):
        cdef Loan loan = Loan.__new__(Loan)
        cdef hmmseg_block span
        loan.block(block, self, &span)
        return self.run(loan, &span, filtered, NULL)

    def forward_backward(self, block, *, posterior=None, modes=None, chosen=None, confidence=None,
                         gains=None, logs=None, counts=None):
        cdef Loan loan = Loan.__new__(Loan)
        cdef hmmseg_block span
        cdef hmmseg_backward_output output
        cdef size_t n_states = self.n_states
        loan.block(block, self, &span)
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
            if span.source.kind != HMMSEG_SCORES:
                output.emission_statistics = loan.floats(
                    emissions,
                    n_states * span.source.width * (1 if span.source.kind == HMMSEG_TABLE else 3),
                    PyBUF_WRITABLE,
                )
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
        if impossible_at != HMMSEG_POSSIBLE:
            previous_leave = None
        return Outcome(impossible_at, next_enter, previous_leave, log_likelihoods)


@cython.final
cdef class MaxPlus(Chain):
    def forward(self, block):
        return self.run(block, None, None)

    def forward_backward(self, block, path=None, best_scores=None):
        states = empty(block.stop - block.start, np.int32) if path is None else path
        return self.run(block, states, best_scores)

    cdef run(self, block, states, best_scores):
        cdef Loan loan = Loan.__new__(Loan)
        cdef hmmseg_block span
        cdef hmmseg_path path
        cdef hmmseg_task task = HMMSEG_FORWARD if states is None else HMMSEG_VITERBI
        cdef int64_t impossible_at
        loan.block(block, self, &span)
        loan.path(states, span.length, PyBUF_WRITABLE, &path)
        next_enter, previous_leave = empty(self.n_states), empty(self.n_states)
        cdef double *enter = loan.floats(next_enter, self.n_states, PyBUF_WRITABLE)
        cdef double *leave = loan.floats(previous_leave, self.n_states, PyBUF_WRITABLE)
        cdef double *best = loan.floats(best_scores, span.length * self.n_states, PyBUF_WRITABLE)
        cdef void *work = loan.work(self.kernels.work_bytes(task, self.chain, &span))
        with nogil:
            impossible_at = self.kernels.max_plus(self.chain, &span, work, enter, leave, path, best)
        if states is None or impossible_at != HMMSEG_POSSIBLE:
            previous_leave = None
        return Outcome(impossible_at, next_enter, previous_leave, NO_LIKELIHOODS)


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


def available():
    """Return the backend of each instruction set that this processor has, by name, best last."""
    return {
        hmmseg_kernels_for(<hmmseg_isa>isa).name.decode(): Kernels(isa)
        for isa in range(<int>HMMSEG_AVX512 + 1)
        if hmmseg_kernels_for(<hmmseg_isa>isa) != NULL
    }
