"""Pictures, on matplotlib. Each function draws on `ax`, or on new axes, and returns them."""

from hmmseg._extras import require_package

require_package("matplotlib", "plotting")

from hmmseg.plot._curves import emissions, history, misclassification, trade_off  # noqa: E402
from hmmseg.plot._paths import decoders, nodes, segments  # noqa: E402

__all__ = [
    "decoders",
    "emissions",
    "history",
    "misclassification",
    "nodes",
    "segments",
    "trade_off",
]
