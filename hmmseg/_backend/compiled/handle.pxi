# Whole sequences in one call.

cdef enum:
    BRIEF = 4096  # observations times states; such a call would spend longer regaining the GIL


@cython.final
cdef class Handle:
    """An hmmseg_model for data laid out like the one observation of `source`.

    Its methods return None unless x is contiguous, aligned and possible.
    """

    cdef hmmseg_model model
    cdef object owners
    cdef size_t row_bytes, brief_bytes

    def __cinit__(self, Kernels owner not None, MaxPlus best, SumProduct sums, source):
        cdef Loan loan = Loan.__new__(Loan)
        cdef hmmseg_source layout
        sizes = {chain.n_states for chain in (best, sums) if chain is not None}
        if len(sizes) != 1:
            raise ValueError("a model needs one chain, or two with the same states")
        loan.source(source, 1, sizes.pop(), &layout)
        self.owners, self.row_bytes = (best, sums, loan), source.data.nbytes
        cdef const hmmseg_chain *chains[2]
        chains[0] = chains[1] = NULL
        if best is not None:
            chains[0] = best.chain
        if sums is not None:
            chains[1] = sums.chain
        self.model = hmmseg_model_of(owner.kernels, chains[0], chains[1], layout)
        self.brief_bytes = self.model.work_bytes(&self.model, BRIEF // self.model.n_states)

    @property
    def address(self):
        return <uintptr_t>&self.model

    def viterbi(self, x):
        path = empty(len(x), INT32)
        return path if self.owners[0] and self.run(x, path, NULL) else None

    def posterior(self, x):
        cdef double total
        table = empty((len(x), self.model.n_states))
        return table if self.owners[1] and self.run(x, table, &total) else None

    def log_likelihood(self, x):
        cdef double total = 0
        return total if self.owners[1] and self.run(x, None, &total) else None

    cdef bint run(self, x, result, double *total) except -1:
        cdef Loan loan = Loan.__new__(Loan)
        cdef size_t length = len(x)
        cdef Py_buffer *view = loan.any_view(x)
        if (
            not PyBuffer_IsContiguous(view, b"C")
            or <size_t>view.len != length * self.row_bytes
            or <uintptr_t>view.buf % view.itemsize
        ):
            return False
        cdef void *out = NULL if result is None else loan.any_view(result).buf
        cdef void *work
        cdef int64_t status
        if length * self.model.n_states <= BRIEF:
            work = loan.work(self.brief_bytes)
            status = run_model(&self.model, view.buf, length, out, total, work)
        else:
            work = loan.work(self.model.work_bytes(&self.model, length))
            with nogil:
                status = run_model(&self.model, view.buf, length, out, total, work)
        return status == HMMSEG_POSSIBLE


cdef inline int64_t run_model(hmmseg_model *model, void *x, size_t length, void *out,
                              double *total, void *work) noexcept nogil:
    if total == NULL:
        return model.viterbi(model, x, length, <int32_t *>out, work)
    return model.posterior(model, x, length, <double *>out, total, work)
