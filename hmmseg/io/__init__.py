"""Reading FASTA files and tables, and writing segments."""

from hmmseg.io._dataset import Dataset
from hmmseg.io._read import read
from hmmseg.io._write import check_output, write_segments

__all__ = ["Dataset", "check_output", "read", "write_segments"]
