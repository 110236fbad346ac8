"""Run each benchmark in a process of its own. Naming some renews only their sections."""

import os
import platform
import re
import sys
from importlib import import_module
from importlib.metadata import version
from pathlib import Path

from bench.common import in_new_process

USES_ALL_CORES = {
    "one_core": False,
    "extremes": False,
    "families": False,
    "decoders": False,
    "streams": False,
    "fitting": False,
    "long_run": False,
    "estimators": False,
    "scaling": True,
    "cluster": True,
    "command_line": True,
}
PACKAGES = ("hmmseg", "numpy", "hmmlearn", "dynamax", "jax", "deeptime", "librosa")


def report(name, folder):
    return import_module(f"bench.{name}").report(folder)


def heading():
    cpu = Path("/proc/cpuinfo").read_text()
    name = re.search(r"model name\s*: (.*)", cpu)
    vectors = "AVX-512" if "avx512dq" in cpu else "AVX2" if "avx2" in cpu else "128-bit vectors"
    return (
        "# Benchmarks\n\n`make bench` writes this page, on Linux. Each section comes from one run. "
        "On a shared virtual machine, times drift by up to a factor of two, and gains from "
        "threads, growth and peak shares drift with them. "
        f"Processor: {name[1] if name else platform.machine()} with {vectors}. "
        f"Python {platform.python_version()}, {', '.join(f'{p} {version(p)}' for p in PACKAGES)}."
    )


def main(names):
    cores = os.sched_getaffinity(0)
    page = Path(__file__).with_name("results.md")
    kept = re.split(r"\n\n(?=## )", page.read_text().strip())[1:] if names else []
    sections = {text.partition("\n")[0]: text for text in kept}
    for name in names or USES_ALL_CORES:
        # A new process inherits its cores before any library sizes a pool of threads.
        os.sched_setaffinity(0, cores if USES_ALL_CORES[name] else {max(cores)})
        print(written := in_new_process(report, name, page.parent), flush=True)
        sections |= {text.partition("\n")[0]: text for text in re.split(r"\n\n(?=## )", written)}
    page.write_text("\n\n".join([heading(), *sections.values()]) + "\n")


if __name__ == "__main__":
    main(sys.argv[1:])
