"""Calls from C, Cython and Numba, and the short way for short arrays."""

import ctypes
import runpy
import shutil
import subprocess
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
from conftest import ENGINES
from models import example_1, example_3, random_case, sticky
from numpy.testing import assert_allclose, assert_array_equal

import hmmseg as hs

EXAMPLES = Path(__file__).parent.parent / "examples/compiled"
needs_kernels = pytest.mark.skipif(len(ENGINES) == 1, reason="the kernels are not compiled")
needs_compiler = pytest.mark.skipif(not shutil.which("cc"), reason="there is no C compiler")


def compile_c(source, target):
    folders = [f"-I{hs.get_include()}", f"-I{sysconfig.get_path('include')}"]
    subprocess.run(["cc", "-shared", "-fPIC", *folders, source, "-o", target], check=True)


def from_c(folder, monkeypatch):
    compile_c(EXAMPLES / "from_c.c", folder / "caller.so")
    call = ctypes.CDLL(folder / "caller.so").decode_rows
    call.argtypes = [ctypes.c_void_p] * 2 + [ctypes.c_size_t] * 2 + [ctypes.c_void_p]
    return lambda native, x, paths: call(native.address, x.ctypes.data, *x.shape, paths.ctypes.data)


def from_cython(folder, monkeypatch):
    source, above = folder / "from_cython.c", Path(hs.__file__).parent.parent
    command = ["-m", "cython", "-I", above, EXAMPLES / "from_cython.pyx", "-o", source]
    subprocess.run([sys.executable, *command], check=True)
    compile_c(source, folder / "from_cython.so")
    monkeypatch.syspath_prepend(folder)
    return import_module("from_cython").decode_rows


def from_numba(folder, monkeypatch):
    return runpy.run_path(str(EXAMPLES / "from_numba.py"))["decode_rows"]


@needs_kernels
@needs_compiler
@pytest.mark.parametrize("build", [from_c, from_cython, from_numba])
def test_compiled_callers_share_one_model_among_threads(build, tmp_path, monkeypatch):
    model, decode_rows = example_3(), build(tmp_path, monkeypatch)
    x, paths = model.sample(24_000, 0)[0].reshape(4, 6, 1000), np.zeros((4, 6, 1000), np.int32)
    with hs.config(backend="compiled"), ThreadPoolExecutor(4) as pool:
        list(pool.map(decode_rows, [hs.NativeModel(model)] * 4, x, paths))
    assert_array_equal(paths.ravel(), model.decode(x.ravel(), lengths=[1000] * 24))


@needs_kernels
@pytest.mark.parametrize("length", [1, 300, 5000])
def test_posteriors_of_letters_within_a_larger_workspace(length):
    model = example_1()
    x = np.frombuffer("".join(map(str, model.sample(length, 0)[0])).encode(), "S1").copy()
    with hs.config(backend="compiled"):
        native = hs.NativeModel(model, "S1")
    table, total, work = np.empty((length, 3)), np.empty(1), native.workspace(5000)
    arguments = (
        native.address,
        x.ctypes.data,
        length,
        *(a.ctypes.data for a in (table, total, work)),
    )
    assert native.posterior(*arguments) == -1
    assert_allclose(table, model.posterior(x), atol=1e-12)
    assert total[0] == pytest.approx(model.log_likelihood(x))
    x[-1] = b"9"
    assert (native.posterior(*arguments), total[0]) == (length - 1, -np.inf)
    sizes = [len(native.workspace(n)) for n in range(1, 3000)]
    assert sizes == sorted(sizes)


def test_what_compiled_callers_cannot_have():
    with pytest.raises(ValueError, match="use Precomputed"):
        hs.NativeModel(sticky(hs.Gamma([1, 2], 1)))
    with hs.config(backend="python"), pytest.raises(ValueError, match="no compiled code"):
        hs.NativeModel(example_3())


def test_short_arrays_get_the_usual_answer(engine):
    for seed in range(150):
        model, x, _ = random_case(seed, longest=60)
        for data in (x, x[::-1], x.reshape(len(x), -1), x.astype(x.dtype.newbyteorder())):
            try:
                expected = model.decode(data, hs.Viterbi())
            except hs.ObservationError as error:
                with pytest.raises(type(error)):
                    model.decode(data)
            else:
                assert_array_equal(model.decode(data), expected)
