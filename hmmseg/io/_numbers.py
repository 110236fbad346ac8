"""The spellings of a number, and SQL that converts them."""

MISSING = ("", "NA", "N/A", "#N/A", "NAN", "NULL")

_GAPS = " '\u2019\u00a0\u202f"  # these can only group thousands
_SIGN = "[-+\u2212]?"

# Wider than what converts, so that "5%" or "inf" is refused as a value, not taken for a name.
NUMBER_LIKE = (
    f"[<>~($\u20ac\u00a3]? ?{_SIGN}"
    f"(?:(?:[0-9]{{1,3}}(?:[.,{_GAPS}][0-9]{{3}})+|[0-9]+)(?:[.,][0-9]*)?|[.,][0-9]+|(?i:inf))"
    "(?:[eE][-+]?[0-9]+)?(?: ?[%)$\u20ac\u00a3])?"
)


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def grouped_number(decimal: str) -> tuple[str, str]:
    """Return the patterns of a number whose thousands are marked, and of those marks."""
    marks = f"[{',' if decimal == '.' else '.'}{_GAPS}]"
    return f"{_SIGN}[1-9][0-9]{{0,2}}({marks}[0-9]{{3}})+([{decimal}][0-9]*)?", marks


def number_sql(cell: str, decimal: str) -> str:
    """SQL for the value of `cell`: NaN if it is missing, NULL if it is no finite number."""
    grouped, groups = grouped_number(decimal)
    plain = f"{_SIGN}([0-9]+[{decimal}]?[0-9]*|[{decimal}][0-9]+)([eE][-+]?[0-9]+)?"

    def cast(text: str) -> str:
        digits = f"replace(replace({text}, ',', '.'), '\u2212', '-')"
        return f"nullif(nullif(TRY_CAST({digits} AS DOUBLE), 'inf'), '-inf')"

    return f"""CASE
        WHEN regexp_full_match({cell}, {literal(plain)}) THEN {cast(cell)}
        WHEN upper({cell}) IN ({", ".join(map(literal, MISSING))}) THEN 'nan'::DOUBLE
        WHEN regexp_full_match({cell}, {literal(grouped)})
            THEN {cast(f"regexp_replace({cell}, {literal(groups)}, '', 'g')")}
    END"""
