"""Builds the compiled backend, unless HMMSEG_PURE=1."""

import os
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from glob import glob

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.command.build_py import build_py
from setuptools.errors import BaseError, CCompilerError

# Contraction is off because a fused multiply-add would change the scores that define a path.
GCC_FLAGS = ["-std=c11", "-O3", "-funroll-loops", "-g0", "-ffp-contract=off", "-fvisibility=hidden"]
MSVC_FLAGS = ["/std:c11", "/O2", "/fp:precise"]
# Free-threaded Python has no stable ABI.
STABLE_ABI = not sysconfig.get_config_var("Py_GIL_DISABLED")


def compile_side_by_side(compile_files, sources, **options):
    """An instruction set takes up to a minute, and setuptools would do them in turn."""
    with ThreadPoolExecutor(min(os.cpu_count() or 1, 4)) as pool:
        return list(pool.map(lambda source: compile_files([source], **options)[0], sources))


class BuildKernels(build_ext):
    def build_extension(self, extension):
        is_msvc = self.compiler.compiler_type == "msvc"
        extension.extra_compile_args = MSVC_FLAGS if is_msvc else GCC_FLAGS
        if not is_msvc:
            self.compiler.compile = partial(compile_side_by_side, self.compiler.compile)
        try:
            super().build_extension(extension)
        except (BaseError, CCompilerError) as error:
            raise SystemExit(
                f"hmmseg could not compile its C kernels: {error}\n"
                "Install a C compiler and Python's headers, or set HMMSEG_PURE=1 to install "
                "the much slower NumPy backend alone."
            ) from error


class BuildWithHeader(build_py):
    def run(self):
        super().run()
        self.mkpath(folder := os.path.join(self.build_lib, "hmmseg", "include"))
        self.copy_file("csrc/hmmseg.h", folder)


def compiled_backend():
    kernels = Extension(
        "hmmseg._backend.compiled.kernels",
        ["hmmseg/_backend/compiled/kernels.pyx", *sorted(glob("csrc/*.c"))],
        depends=[
            *sorted(glob("csrc/*.h")),
            *sorted(glob("hmmseg/_backend/compiled/*.px[di]")),
            "hmmseg/api.pxd",
        ],
        include_dirs=["csrc"],
        define_macros=[("Py_LIMITED_API", "0x030B0000")] if STABLE_ABI else [],
        py_limited_api=STABLE_ABI,
    )
    return {
        "ext_modules": [kernels],
        "cmdclass": {"build_ext": BuildKernels, "build_py": BuildWithHeader},
        "options": {"bdist_wheel": {"py_limited_api": "cp311"}} if STABLE_ABI else {},
    }


setup(**({} if os.environ.get("HMMSEG_PURE") == "1" else compiled_backend()))
