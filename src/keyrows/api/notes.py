"""What a result has to say for itself."""

from keyrows.design.table import Table
from keyrows.errors import warn


class Notes(list[str]):
    """Sentences for the summary. A doubt is also a warning."""

    def doubt(self, message: str) -> None:
        self.append(message)
        warn(message)

    def on_rows(self, table: Table) -> None:
        """Say if most rows were dropped, and what is doubtful about the levels of factors."""
        counts = table.counts
        if counts.usable < counts.read / 2:
            self.doubt(
                f"Only {counts.usable:,} of {counts.read:,} rows can be used: {counts.reasons}."
            )
        for state in table.design.states.values():
            for doubt in state.get("doubts", ()):
                self.doubt(doubt)
