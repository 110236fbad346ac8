import os
import subprocess
import sys

import pytest
from conftest import instruction_sets

import hmmseg as hs

WITHOUT_KERNELS = "import sys; sys.modules['hmmseg._backend.compiled.kernels'] = None\n"
DECODE_TWICE = """
import hmmseg as hs
for isa in ("avx2", "scalar"):
    with hs.config(isa=isa):
        print(hs.HMM([[1]], hs.Poisson([1])).decode([1]))
"""


def run(code, **variables):
    environment = {k: v for k, v in os.environ.items() if not k.startswith("HMMSEG")} | variables
    command = [sys.executable, "-W", "always", "-c", code]
    return subprocess.run(command, env=environment, capture_output=True, text=True)


def test_falling_back_unasked_warns_once():
    result = run(WITHOUT_KERNELS + DECODE_TWICE)
    assert result.stdout == "[0]\n[0]\n"
    assert result.stderr.count("FallbackWarning:") == 1
    assert run(WITHOUT_KERNELS + DECODE_TWICE, HMMSEG_BACKEND="python").stderr == ""


def test_asking_for_absent_kernels_is_an_error():
    result = run(WITHOUT_KERNELS + DECODE_TWICE, HMMSEG_BACKEND="compiled")
    assert "ImportError: the C kernels cannot be loaded" in result.stderr


def test_import_loads_nothing_heavier_than_numpy():
    code = (
        "import sys, hmmseg.cli; print({'scipy', 'duckdb', 'dnaio', 'pandas'} & set(sys.modules))"
    )
    assert run(code).stdout == "set()\n"


def test_the_first_thread_setting_wins(monkeypatch, capsys):
    monkeypatch.delenv("HMMSEG_THREADS", raising=False)
    monkeypatch.setenv("OMP_NUM_THREADS", "3,1")
    hs.show_config()
    monkeypatch.setenv("HMMSEG_THREADS", "5")
    with hs.config(threads=7), hs.config(isa="scalar"):
        hs.show_config()
    hs.show_config()
    assert capsys.readouterr().out.splitlines()[2::3] == [
        "threads: 3 (set by OMP_NUM_THREADS)",
        "threads: 7 (set by hmmseg.config)",
        "threads: 5 (set by HMMSEG_THREADS)",
    ]


@pytest.mark.parametrize("isa", instruction_sets())
def test_the_instruction_set_is_a_ceiling(isa, monkeypatch, capsys):
    monkeypatch.setenv("HMMSEG_ISA", isa)
    with hs.config(backend="compiled"):
        hs.show_config()
    assert f"instruction set: {isa} " in capsys.readouterr().out


@pytest.mark.parametrize("name", ["HMMSEG_BACKEND", "HMMSEG_THREADS", "HMMSEG_ISA"])
def test_bad_variables_are_named(name, monkeypatch):
    monkeypatch.setenv(name, "fast")
    with pytest.raises(ValueError, match=f"{name} is 'fast'"):
        hs.show_config()
