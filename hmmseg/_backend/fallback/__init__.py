"""The kernels in log-space NumPy: the backend that needs no compiler."""

from hmmseg._backend.fallback.barriers import scan
from hmmseg._backend.fallback.block_weights import block_weights
from hmmseg._backend.fallback.draw import draw, walk
from hmmseg._backend.fallback.max_plus import MaxPlus
from hmmseg._backend.fallback.sum_product import SumProduct
from hmmseg._backend.fallback.tally import tally


class Kernels:
    sum_product = SumProduct
    max_plus = MaxPlus
    draw = staticmethod(draw)
    walk = staticmethod(walk)
    block_weights = staticmethod(block_weights)
    scan = staticmethod(scan)
    tally = staticmethod(tally)

    def handle(self, *parts: object) -> None:
        return None
