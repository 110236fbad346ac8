"""Which letters of FASTA are symbols, and which mean "unknown"."""

from typing import Any

from hmmseg.emissions import Categorical

_UNKNOWN_BASES = "NRYSWKMBDHVX"  # the IUPAC codes for more than one base, and masking
_UNKNOWN_RESIDUES = "X"
_GAPS = "*-.?"
_LEAST_BASES = 0.9  # the share of letters, N aside, that makes a file DNA or RNA


def alphabet_of(counts: dict[str, int], given: Categorical | None) -> dict[str, Any]:
    """Return the `symbols` of the data, or those `given`, and the letters that are `missing`."""
    if given is None:
        n_known = sum(n for letter, n in counts.items() if letter not in "NX" + _GAPS)
        is_nucleic = sum(counts.get(base, 0) for base in "ACGTU") >= _LEAST_BASES * n_known
    else:
        is_nucleic = set("".join(given.symbols or ()).upper()) <= set("ACGTUN")
    unknown = (_UNKNOWN_BASES if is_nucleic else _UNKNOWN_RESIDUES) + _GAPS
    symbols: Any = "".join(letter for letter in sorted(counts) if letter not in unknown)
    missing = list(unknown)
    if given is not None:
        symbols, own = given.symbols, list(given.missing or ())
        missing = own + [c for c in unknown if c not in {s.upper() for s in [*symbols, *own]}]
    elif not symbols:
        raise ValueError("every letter stands for an unknown one; there is nothing to fit")
    elif is_nucleic:
        symbols = "".join(sorted({*symbols, *("ACGU" if "U" in symbols else "ACGT")}))
    is_letters = all(len(word) == 1 for word in missing)
    return {"symbols": symbols, "missing": "".join(missing) if is_letters else missing}
