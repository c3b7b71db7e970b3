"""The only module that needs Matplotlib in order to be imported."""

from matplotlib.figure import Figure

from keyrows.api.plots.canvas import png


class NotebookFigure(Figure):
    """A notebook shows a plain Figure only after pyplot has set up its back end."""

    def _repr_png_(self) -> bytes:
        return png(self)
