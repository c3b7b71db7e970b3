"""What a result has to say for itself."""

from keyrows.design.table import Table
from keyrows.errors import listing, warn


class Notes(list[str]):
    """Sentences for the summary. A doubt is also a warning."""

    def doubt(self, message: str) -> None:
        self.append(message)
        warn(message)

    def on_rows(self, table: Table) -> None:
        """Say if most rows, or all rows of some level, were dropped."""
        counts = table.counts
        if counts.usable < counts.read / 2:
            self.doubt(
                f"Only {counts.usable:,} of {counts.read:,} rows can be used: {counts.reasons}."
            )
        for call, state in table.design.states.items():
            if state.get("left_out"):
                name = next(f.label for f in table.design.formula.factors if f.node == call)
                self.doubt(
                    f"Level(s) {listing(state['left_out'])} of {name} are left out, "
                    "because all their rows were dropped."
                )
