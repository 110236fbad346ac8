"""Decode each row of an array from Numba, without the GIL."""

from numba import njit


def decode_rows(native, rows, paths):
    _loop(native.viterbi, native.address, rows, paths, native.workspace(rows.shape[1]))


@njit(nogil=True)
def _loop(viterbi, model, rows, paths, work):
    for i in range(len(rows)):
        if (
            viterbi(
                model, rows[i].ctypes.data, rows.shape[1], paths[i].ctypes.data, work.ctypes.data
            )
            != -1
        ):
            raise ValueError("a row is impossible")
