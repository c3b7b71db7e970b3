"""A figure that notebooks display. It has its own module because it imports Matplotlib."""

import io

from matplotlib.figure import Figure


class NotebookFigure(Figure):
    """A notebook shows a plain Figure only after pyplot has set up its back end."""

    def _repr_png_(self) -> bytes:
        picture = io.BytesIO()
        self.savefig(picture, format="png")
        return picture.getvalue()
