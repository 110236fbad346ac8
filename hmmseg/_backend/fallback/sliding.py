"""The product over a sliding window, for an operation that has no inverse."""

from collections.abc import Callable

from hmmseg._types import Array


class SlidingProduct:
    """A queue as two stacks: each item is multiplied in at most twice."""

    def __init__(self, multiply: Callable[[Array, Array], Array]) -> None:
        self._multiply = multiply
        self._fronts: list[Array] = []  # from each early item to the middle, the earliest last
        self._backs: list[Array] = []
        self._back_product: Array | None = None

    def __len__(self) -> int:
        return len(self._fronts) + len(self._backs)

    def append(self, item: Array) -> None:
        self._backs.append(item)
        so_far = self._back_product
        self._back_product = item if so_far is None else self._multiply(so_far, item)

    def drop_first(self) -> None:
        if not self._fronts:
            for item in reversed(self._backs):
                self._fronts.append(
                    self._multiply(item, self._fronts[-1]) if self._fronts else item
                )
            self._backs, self._back_product = [], None
        self._fronts.pop()

    def product(self) -> Array:
        if self._back_product is None:
            return self._fronts[-1]
        return (
            self._multiply(self._fronts[-1], self._back_product)
            if self._fronts
            else self._back_product
        )
