# cython: language_level=3
"""Decode each row of an array without the GIL. Compile with hmmseg.get_include()."""

from libc.stdint cimport int32_t, uintptr_t

from hmmseg.api cimport HMMSEG_POSSIBLE, hmmseg_model


def decode_rows(native, const double[:, ::1] rows, int32_t[:, ::1] paths):
    cdef const hmmseg_model *model = <hmmseg_model *><uintptr_t>native.address
    cdef unsigned char[::1] work = native.workspace(rows.shape[1])
    cdef Py_ssize_t i, n = rows.shape[1]
    with nogil:
        for i in range(rows.shape[0]):
            if model.viterbi(model, &rows[i, 0], n, &paths[i, 0], &work[0]) != HMMSEG_POSSIBLE:
                raise ValueError(f"row {i} is impossible")
