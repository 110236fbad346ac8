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
    MOST_ARRAYS = 20
    READ = 0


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

    cdef double *floats(self, array, size_t count, int flags) except? NULL:
        return NULL if array is None else <double *>self.view(array, count, b"d", flags).buf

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
        kind, data, parameters, _ = source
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

    cdef int block(self, block, size_t n_states, hmmseg_block *to) except -1:
        start, stop, source, stops, enter, leave = block
        to.length, to.n_stops = stop - start, len(stops)
        if not 1 <= to.length <= HMMSEG_MAX_BLOCK:
            raise ValueError(f"a kernel cannot take a block of {to.length} positions")
        self.source(source, to.length, n_states, &to.source)
        view = self.view(stops, to.n_stops, b"ql" if sizeof(long) == 8 else b"q", READ)
        to.stops = <int64_t *>view.buf
        cdef size_t i
        for i in range(to.n_stops):
            if not (to.stops[i - 1] if i else 0) < to.stops[i] <= <int64_t>to.length:
                raise ValueError("a block's stops must rise strictly and lie within it")
        to.enter = self.floats(enter, n_states, READ)
        to.leave = self.floats(leave, n_states, READ)
        return 0


cdef class Chain:
    cdef const hmmseg_kernels *kernels
    cdef const hmmseg_chain *chain
    cdef void *memory
    cdef readonly size_t n_states

    def __cinit__(self, Kernels owner not None, log_start not None, moves not None):
        cdef hmmseg_semiring semiring = (
            HMMSEG_MAX_PLUS if isinstance(self, MaxPlus) else HMMSEG_SUM_PRODUCT
        )
        cdef Loan loan = Loan.__new__(Loan)
        self.kernels, self.n_states = owner.kernels, len(log_start)
        if not 1 <= self.n_states <= HMMSEG_MAX_STATES:
            raise ValueError(f"a kernel cannot take {self.n_states} states")
        cdef const double *start = loan.floats(log_start, self.n_states, READ)
        cdef const double *matrix = loan.floats(moves, self.n_states * self.n_states, READ)
        self.memory = malloc(hmmseg_chain_bytes(self.n_states, semiring, matrix))
        if self.memory == NULL:
            raise MemoryError(f"cannot lay out a chain of {self.n_states} states")
        self.chain = hmmseg_chain_init(self.memory, self.n_states, semiring, start, matrix)

    def __dealloc__(self):
        free(self.memory)


@cython.final
cdef class SumProduct(Chain):
    def forward(self, block, filtered=None):
        cdef Loan loan = Loan.__new__(Loan)
        cdef hmmseg_block span
        loan.block(block, self.n_states, &span)
        return self.run(loan, &span, filtered, NULL)

    def forward_backward(self, block, *, posterior=None, modes=None, chosen=None, confidence=None,
                         gains=None, counts=None):
        cdef Loan loan = Loan.__new__(Loan)
        cdef hmmseg_block span
        cdef hmmseg_backward_output output
        cdef size_t n_states = self.n_states
        loan.block(block, n_states, &span)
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
        if counts is not None:
            starts, moves, emissions = counts
            output.start_counts = <double *>loan.view(starts, n_states, b"d", PyBUF_WRITABLE).buf
            output.move_counts = loan.floats(moves, n_states * n_states, PyBUF_WRITABLE)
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
        return self.run(block, None)

    def forward_backward(self, block, path=None):
        return self.run(block, empty(block.stop - block.start, np.int32) if path is None else path)

    cdef run(self, block, states):
        cdef Loan loan = Loan.__new__(Loan)
        cdef hmmseg_block span
        cdef hmmseg_path path
        cdef hmmseg_task task = HMMSEG_FORWARD if states is None else HMMSEG_VITERBI
        cdef int64_t impossible_at
        loan.block(block, self.n_states, &span)
        loan.path(states, span.length, PyBUF_WRITABLE, &path)
        next_enter, previous_leave = empty(self.n_states), empty(self.n_states)
        cdef double *enter = loan.floats(next_enter, self.n_states, PyBUF_WRITABLE)
        cdef double *leave = loan.floats(previous_leave, self.n_states, PyBUF_WRITABLE)
        cdef void *work = loan.work(self.kernels.work_bytes(task, self.chain, &span))
        with nogil:
            impossible_at = self.kernels.max_plus(self.chain, &span, work, enter, leave, path)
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

    def sum_product(self, log_start, transitions):
        return SumProduct(self, log_start, transitions)

    def max_plus(self, start_scores, move_scores):
        return MaxPlus(self, start_scores, move_scores)

    def draw(self, const double[:, ::1] cumulative, const int32_t[::1] rows,
             const double[::1] uniforms):
        cdef Py_ssize_t length = rows.shape[0], n_outcomes = cumulative.shape[1], t
        cdef int32_t lowest = 0, highest = 0
        if not (0 < length == uniforms.shape[0] and 0 < n_outcomes < 2**31):
            raise ValueError("draw needs some outcomes, and one row for each uniform")
        cdef const int32_t *row = &rows[0]
        for t in range(length):
            lowest, highest = min(lowest, row[t]), max(highest, row[t])
        if max(highest, n_outcomes - 1 if lowest < 0 else 0) >= cumulative.shape[0]:
            raise ValueError("draw names a row that does not exist")
        draws = empty(length, np.int32)
        cdef int32_t[::1] out = draws
        with nogil, cython.boundscheck(False):
            hmmseg_draw(length, n_outcomes, &cumulative[0, 0], row, &uniforms[0], &out[0])
        return draws


def available():
    """Return the backend of each instruction set that this processor has, by name, best last."""
    return {
        hmmseg_kernels_for(<hmmseg_isa>isa).name.decode(): Kernels(isa)
        for isa in range(<int>HMMSEG_AVX512 + 1)
        if hmmseg_kernels_for(<hmmseg_isa>isa) != NULL
    }
