"""Make every table and figure of the chapter "Theory of Segmentation".

Usage: python examples/chapter.py folder
"""

import runpy
import sys
from pathlib import Path

PICTURES = {
    "example_1": "figure_1.png",
    "trellis": "figures_2_and_3.png",
    "example_2": "",
    "example_3": "figure_4.png",
    "example_4": "figure_5.png",
    "example_5": "figure_6.png",
}

folder = Path(sys.argv[1])
folder.mkdir(parents=True, exist_ok=True)
for script, picture in PICTURES.items():
    print(f"\n== {script}.py {picture}")
    sys.argv = [script, str(folder / picture)]
    runpy.run_path(str(Path(__file__).with_name(f"{script}.py")))
