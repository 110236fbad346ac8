# Borrowing Python's arrays for C, with every size and index checked.

@cython.final
cdef class Loan:
    """The memory that one kernel call uses. It is given back when this object goes."""

    cdef Py_buffer views[MOST_ARRAYS]
    cdef int n_views
    cdef void *small_work
    cdef size_t n_small_bytes
    cdef object interruption

    def __dealloc__(self):
        free(self.small_work)
        for i in range(self.n_views):
            PyBuffer_Release(&self.views[i])

    cdef Py_buffer *any_view(self, array, int flags=PyBUF_STRIDES) except NULL:
        if self.n_views == MOST_ARRAYS:
            raise ValueError("a kernel got too many arrays")
        cdef Py_buffer *view = &self.views[self.n_views]
        PyObject_GetBuffer(array, view, flags)
        self.n_views += 1
        return view

    cdef Py_buffer *view(self, array, size_t count, const char *formats, int flags) except NULL:
        cdef Py_buffer *view = self.any_view(array, PyBUF_C_CONTIGUOUS | PyBUF_FORMAT | flags)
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

    cdef int32_t *int32s(self, array, size_t count, int flags) except NULL:
        return <int32_t *>self.view(array, count, b"i" if sizeof(long) == 8 else b"il", flags).buf

    cdef int64_t *int64s(self, array, size_t count, int flags) except NULL:
        return <int64_t *>self.view(array, count, b"ql" if sizeof(long) == 8 else b"q", flags).buf

    cdef int32_t *numbers(self, array, size_t count, int32_t least, int64_t limit,
                          int flags) except NULL:
        """Borrow whole numbers, each at least `least` and below `limit`."""
        cdef int32_t *numbers = self.int32s(array, count, flags)
        cdef int32_t lowest = least, highest = least
        cdef size_t i
        for i in range(count):
            lowest, highest = min(lowest, numbers[i]), max(highest, numbers[i])
        if lowest < least or highest >= limit:
            raise ValueError(f"a kernel needs numbers from {least} to {limit - 1}")
        return numbers

    cdef int64_t *rising(self, array, size_t count, int64_t least, int64_t most) except NULL:
        cdef int64_t *numbers = self.int64s(array, count, READ)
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
        """Return memory that lasts until the next request for some."""
        if n_bytes <= self.n_small_bytes and self.small_work != NULL:
            return self.small_work
        if self.small_work == NULL and n_bytes < 1 << 22:
            self.small_work, self.n_small_bytes = malloc(n_bytes + 1), n_bytes
            if self.small_work != NULL:
                return self.small_work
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
        to.width, to.n_components, to.n_slopes = parameters.shape[to.kind != HMMSEG_TABLE], 1, 1
        if to.kind == HMMSEG_TABLE and to.width >= 1:
            view = self.view(data, length, b"Bilq", READ)
            to.data, to.symbol_bytes = view.buf, view.itemsize
            to.parameters = self.required(parameters, to.width * (2 * n_states + 1), READ)
            return 0
        if to.kind == HMMSEG_MIXTURE:
            _, to.n_components, to.width, size = parameters.shape
            to.n_slopes = size - 2
        if not (
            HMMSEG_GAUSSIAN <= to.kind <= HMMSEG_LINEAR
            and 1 <= to.n_components * to.width <= HMMSEG_MAX_COLUMNS
            and to.n_slopes in (1, to.width)
        ):
            raise ValueError(f"a kernel cannot read a source of kind {kind} and width {to.width}")
        columns = data.T if to.kind == HMMSEG_LINEAR else data
        to.data = self.view(columns, length * to.width, b"d", READ).buf
        to.parameters = self.required(parameters, n_states * hmmseg_statistics_size(to), READ)
        return 0

    cdef double *statistics(self, array, size_t n_states, hmmseg_source *source) except? NULL:
        if source.kind == HMMSEG_SCORES:
            return NULL
        return self.floats(array, n_states * hmmseg_statistics_size(source), PyBUF_WRITABLE)

    cdef int block(self, block, size_t n_states, size_t n_slots, hmmseg_block *to) except -1:
        start, stop, source, stops, enter, leave, to.route, to.is_serial = block
        to.length, to.n_stops = stop - start, len(stops)
        if not 1 <= to.length <= HMMSEG_MAX_BLOCK:
            raise ValueError(f"a kernel cannot take a block of {to.length} positions")
        self.source(source, to.length, n_states, &to.source)
        self.varying(source[5], to.length + 1, n_slots, &to.varying)
        to.stops = self.rising(stops, to.n_stops, 1, to.length)
        to.enter = self.floats(enter, n_states, READ)
        to.leave = self.floats(leave, n_states, READ)
        to.interrupt = self.interrupt()
        return 0

    cdef hmmseg_interrupt interrupt(self) noexcept:
        return hmmseg_interrupt(should_stop, <void *>self)

    cdef int check(self, int64_t status) except -1:
        """Raise what a kernel has given up for, if anything."""
        if status == HMMSEG_STOPPED:
            interruption, self.interruption = self.interruption, None
            raise interruption
        if status == HMMSEG_DOUBTFUL:
            raise Doubtful
        return 0


cdef int should_stop(void *loan) noexcept with gil:
    try:
        PyErr_CheckSignals()
        stop_if_abandoned()
    except BaseException as interruption:
        (<Loan>loan).interruption = interruption
        return 1
    return 0
