"""A study's report: one HTML file that needs no other."""

from base64 import b64encode
from collections.abc import Sequence
from html import escape

import pandas as pd

from keyrows.studies.published.study import Exhibit

_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; max-width: 70rem; margin: 2rem auto; padding: 0 1rem }
img { max-width: 100% }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: 0.15rem 0.7rem; text-align: right; border-bottom: 1px solid #ddd }
"""


def section(exhibit: Exhibit, table: pd.DataFrame, png: bytes | None) -> str:
    body = table.to_html(index=False, border=0, na_rep="-", float_format="{:.4g}".format)
    if png is not None:
        source = f"data:image/png;base64,{b64encode(png).decode()}"
        body = (
            f'<img src="{source}" alt="{escape(exhibit.caption)}">\n'
            f"<details><summary>The numbers</summary>{body}</details>"
        )
    return f"<h2>{escape(exhibit.name)}</h2>\n<p>{escape(exhibit.caption)}</p>\n{body}"


def page(title: str, remarks: Sequence[str], sections: Sequence[str]) -> str:
    lines = [
        '<!doctype html>\n<html lang="en">\n<head>\n<meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f"<title>{escape(title)}</title>\n<style>{_STYLE}</style>\n</head>\n<body>",
        f"<h1>{escape(title)}</h1>",
        *(f"<p>{escape(remark)}</p>" for remark in remarks),
        *sections,
        "</body>\n</html>\n",
    ]
    return "\n".join(lines)
