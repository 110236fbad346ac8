# For Cython callers. hmmseg.h, in hmmseg.get_include(), gives the contracts.

from libc.stdint cimport int32_t, int64_t


cdef extern from "hmmseg.h" nogil:
    enum:
        HMMSEG_POSSIBLE
        HMMSEG_TOO_LONG
        HMMSEG_MODEL_VERSION

    ctypedef struct hmmseg_model:
        size_t version
        size_t n_states
        size_t (*work_bytes)(const hmmseg_model *model, size_t n) noexcept nogil
        int64_t (*viterbi)(const hmmseg_model *model, const void *x, size_t n, int32_t *path,
                           void *work) noexcept nogil
        int64_t (*posterior)(const hmmseg_model *model, const void *x, size_t n, double *table,
                             double *log_likelihood, void *work) noexcept nogil
