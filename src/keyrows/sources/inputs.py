"""The files that some data is read from."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Inputs:
    """The local files that an output must not replace. `destination` applies the rule."""

    paths: tuple[str, ...] = ()
    complete: bool = True  # False where the data may also read files that we cannot see

    def __or__(self, other: Inputs) -> Inputs:
        return Inputs(self.paths + other.paths, self.complete and other.complete)


NO_INPUTS = Inputs()
UNKNOWN_INPUTS = Inputs(complete=False)
