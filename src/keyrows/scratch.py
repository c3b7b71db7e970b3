"""Arrays that are used again, since faulting in fresh pages can cost more than the work on them."""

import math
import threading

import numpy as np

from keyrows.arrays import Floats

_LINE = 8  # numbers in a line of the cache; an array starts at one, so that no vector spans two


class Scratch(threading.local):
    """Each thread has its own arrays, which go when this object does."""

    def __init__(self) -> None:
        self._space: dict[str, Floats] = {}

    def array(self, name: str, *shape: int) -> Floats:
        """An array with any content. It takes the place of the last one of this name."""
        size = math.prod(shape)
        if name not in self._space or len(self._space[name]) < size:
            space = np.empty(size + _LINE)
            self._space[name] = space[-space.ctypes.data // space.itemsize % _LINE :][:size]
        return self._space[name][:size].reshape(shape)
