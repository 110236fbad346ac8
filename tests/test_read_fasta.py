import gzip

import pytest

from hmmseg.io import read

CLEAN = ">chr1 the first\nACGT\nNNA\n>empty\n>chr2\nGGC\n"


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.fa", CLEAN.encode()),
        ("a.FASTA", CLEAN.lower().rstrip().encode()),
        ("a.fna.GZ", gzip.compress(CLEAN.encode(), mtime=0)),
        ("a.faa", CLEAN.replace("\n", "\r\n").encode("utf-8-sig")),
        ("a.fas", ("\n" + CLEAN.replace("\n", " \n\n")).encode()),
        ("a.ffn", CLEAN.replace("ACGT", "AC GT").replace("first", "\u03bb").encode()),
    ],
)
def test_ways_to_save_one_file(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    data = read(tmp_path / name)
    assert data.values.dtype == "S1"
    assert data.values.tobytes() == b"ACGTNNAGGC"
    assert data.lengths.tolist() == [7, 0, 3]
    assert (data.names, data.columns, data.positions) == (("chr1", "empty", "chr2"), (), None)
    assert data.locate(6).endswith("record chr1, base 7")
    assert data.locate(7).endswith("record chr2, base 1")


def test_names_are_kept_and_repeats_noted(tmp_path):
    path = tmp_path / "a.fa"
    path.write_text(">caf\xe9\nA\n>caf\xe9\nC\n", encoding="cp1252")
    data = read(path, encoding="cp1252")
    assert data.names == ("caf\xe9", "caf\xe9")
    assert "several records share: 'caf\xe9'" in data.notes[-1]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.fa", b"", "no sequence"),
        ("a.fa", b"\nACGT\n", "line 2.*'>name'"),
        ("a.fa", b">\nACGT\n", "record 1 has no name"),
        ("a.fa", b">a\nACGT>b\nAC\n", "record a, base 5: '>'.*new line"),
        ("a.fa", b">a\n1 ACGT\n", "record a, base 1: '1'"),
        ("a.fa", ">a\nAC\u2013T\n".encode(), "record a, base 3: '\u2013'"),
        ("a.fa", b">caf\xe9\nA\n", "--encoding"),
        ("a.fa.gz", gzip.compress(CLEAN.encode(), mtime=0)[:-4], "not a whole gzip file"),
        ("a.fa.gz", CLEAN.encode(), "not a whole gzip file"),
    ],
)
def test_refusals(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(ValueError, match=f"{name}: .*{message}") as caught:
        read(tmp_path / name)
    assert "\n" not in str(caught.value)


def test_table_options_are_refused(tmp_path):
    with pytest.raises(ValueError, match="--skip-rows is for tables"):
        read(tmp_path / "a.fa", skip_rows=0)
