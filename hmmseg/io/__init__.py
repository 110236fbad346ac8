"""Reading users' files, and writing results with their names and coordinates."""

from hmmseg.io._dataset import Dataset
from hmmseg.io._read import read
from hmmseg.io._write import write_positions, write_segments

__all__ = ["Dataset", "read", "write_positions", "write_segments"]
