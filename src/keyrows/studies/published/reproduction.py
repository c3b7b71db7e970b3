"""Runs a study into a folder, and takes it up again after an interruption."""

import os
import platform
import shutil
from collections.abc import Iterator
from pathlib import Path

import pandas as pd
import pyarrow as pa

from keyrows import __version__, progress
from keyrows.api import plots
from keyrows.arguments import whole_number
from keyrows.errors import FileError, OptionError, suggestion
from keyrows.extras import require
from keyrows.sources.destinations import replacing
from keyrows.sources.writing import write_tables
from keyrows.studies.published import slides, thesis
from keyrows.studies.published.page import page, section
from keyrows.studies.published.study import Exhibit, Experiment, Study

STUDIES = {"thesis": thesis.study, "slides": slides.study}


def reproduce(
    name: str,
    folder: str | os.PathLike[str],
    full: bool = False,
    seed: int = 0,
    repeats: int | None = None,
) -> Path:
    """Write the figures and CSV files of "thesis" or "slides", and return its report's path."""
    if name not in STUDIES:
        raise OptionError(f"There is no study {name!r}. {suggestion(str(name), STUDIES)}")
    require("matplotlib.figure", "plot")  # now, and not after hours of work
    seed = whole_number("seed", seed, 0)
    command = f"keyrows reproduce {name}{' --full' * full} --seed {seed}"
    if repeats is not None:
        repeats = whole_number("repeats", repeats)
        command += f" --repeats {repeats}"
    return carry_out(STUDIES[name](full, seed, repeats), Path(folder).expanduser(), command)


def carry_out(study: Study, folder: Path, command: str) -> Path:
    """Run the study and write its report.

    Each setting is saved as it ends, in a folder that is named after the command and the version,
    so that only the same run takes it up again.
    """
    saved = folder / "-".join([".unfinished", *command.replace("-", " ").split(), __version__])
    try:
        saved.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise FileError(f"Cannot write in the folder {folder}: {error.strerror}.") from error

    runs = {}
    count = sum(len(experiment.settings) for experiment in study.experiments)
    with progress.task(f"Running {count} settings", count) as advance:
        for experiment in study.experiments:
            runs[experiment.name] = pd.concat(_measured(experiment, saved, advance))
            _write(folder / f"runs-{experiment.name}.csv", runs[experiment.name])
    with progress.task("Drawing the figures"):
        sections = [_shown(each, runs[each.experiment.name], folder) for each in study.exhibits]

    origin = (
        f"Made by “{command}”, version {__version__}, on {os.cpu_count()} cores "
        f"({platform.system()}, {platform.machine()})."
    )
    with replacing(report := folder / "report.html") as file:
        file.write(page(study.title, [origin, *study.remarks], sections).encode())
    shutil.rmtree(saved)
    return report


def _measured(
    experiment: Experiment, saved: Path, advance: progress.Advance
) -> Iterator[pd.DataFrame]:
    for number, setting in enumerate(experiment.settings):
        path = saved / f"{experiment.name}-{number}.parquet"
        if not path.exists():
            runs = experiment.measure(**setting)
            _write(path, runs.assign(**setting)[[*setting, *runs]])
        advance(1)
        yield pd.read_parquet(path)


def _shown(exhibit: Exhibit, runs: pd.DataFrame, folder: Path) -> str:
    stem, picture = exhibit.name.lower().replace(" ", "-"), None
    table = exhibit.tabulate(runs.reset_index(drop=True))
    _write(folder / f"{stem}.csv", table)
    if exhibit.draw:
        plots.save(exhibit.draw(table), path := folder / f"{stem}.png")
        picture = path.read_bytes()
    return section(exhibit, table, picture)


def _write(path: Path, table: pd.DataFrame) -> None:
    write_tables(path, [pa.Table.from_pandas(table, preserve_index=False)])
