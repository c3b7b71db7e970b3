"""A file is written whole or not at all, and never over an input."""

import errno
import os
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from containers import as_kind, sample

import keyrows as kr
from keyrows import progress

WRITERS = {
    "picked.csv": lambda fit, path: fit.selection.write(path),
    "picked.parquet": lambda fit, path: fit.selection.write(path),
    "model.json": lambda fit, path: fit.save(path),
    "predicted.csv.gz": lambda fit, path: fit.predict_to(path, sample()),
    "predicted.parquet": lambda fit, path: fit.predict_to(path, sample()),
    "predicted.arrow": lambda fit, path: fit.predict_to(path, sample()),
}


@pytest.fixture(scope="module")
def fit():
    return kr.fit(sample(), "y ~ a + g", 100)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize("earlier", [False, True])
@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize(
    ("failure", "seen"),
    [(KeyboardInterrupt(), KeyboardInterrupt), (OSError(errno.ENOSPC, "Full"), kr.FileError)],
)
def test_a_failure_at_the_last_moment_changes_nothing(
    fit, tmp_path, monkeypatch, name, earlier, failure, seen
):
    def fail(_):
        raise failure

    if earlier:
        (tmp_path / name).write_text("earlier")
    before = contents(tmp_path)
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(seen):
        WRITERS[name](fit, tmp_path / name)
    assert contents(tmp_path) == before


@pytest.mark.parametrize("name", [name for name in WRITERS if name.startswith("predicted")])
def test_ctrl_c_between_blocks_changes_nothing(fit, tmp_path, monkeypatch, small_blocks, name):
    class Interrupting:
        def __enter__(self):
            return self.advance

        def __exit__(self, *_):
            pass

        def advance(self, _):
            assert len(contents(tmp_path)) == 2  # the draft is under way
            raise KeyboardInterrupt

    (tmp_path / name).write_text("earlier")
    small_blocks(100)
    monkeypatch.setattr(progress, "task", lambda *_: Interrupting())
    with pytest.raises(KeyboardInterrupt):
        WRITERS[name](fit, tmp_path / name)
    assert contents(tmp_path) == {name: b"earlier"}


FULL_DISK = """
import resource, sys, numpy, keyrows
x = numpy.random.default_rng(0).normal(size=(5000, 9))
fit = keyrows.fit(x, x.sum(axis=1) ** 2, 500)
fit.predict(x, interval="prediction")
resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
writers = {"pic": fit.selection.write, "mod": fit.save, "pre": lambda to: fit.predict_to(to, x)}
for name in sys.argv[1:]:
    try:
        writers[name[:3]](name)
    except keyrows.FileError as error:
        print(error)
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on the size of files")
def test_a_disk_that_fills_midway_changes_nothing(tmp_path):
    for name in WRITERS:
        (tmp_path / name).write_text("earlier")
    command = [sys.executable, "-c", FULL_DISK, *WRITERS]
    said = subprocess.check_output(command, cwd=tmp_path, text=True).splitlines()
    assert said == [f"Cannot write {name}: File too large." for name in WRITERS]
    assert contents(tmp_path) == dict.fromkeys(WRITERS, b"earlier")


@pytest.mark.parametrize("kind", ["csv", "parquet"])
@pytest.mark.parametrize("given", ["path", "folder", "query"])
def test_an_output_never_replaces_an_input(fit, tmp_path, kind, given):
    path = as_kind(sample(), kind, tmp_path)
    data = {"path": path, "folder": tmp_path, "query": getattr(pl, f"scan_{kind}")(path)}[given]
    own, before = kr.fit(data, "y ~ a + g", 100), path.read_bytes()
    (link := tmp_path / f"_link.{kind}").symlink_to(path)
    for target in (path, link, tmp_path / ".." / tmp_path.name / path.name):
        for write in (
            own.selection.write,
            own.save,
            lambda to: own.predict_to(to, sample()),
            lambda to: fit.predict_to(to, data),
        ):
            with pytest.raises(kr.FileError, match="one of the inputs"):
                write(target)
    assert path.read_bytes() == before


def test_an_output_never_replaces_one_of_the_many_files_of_a_query(tmp_path):
    paths = [as_kind(sample(), "parquet", tmp_path, name) for name in "abcd"]
    picked = kr.select(pl.scan_parquet(tmp_path / "*.parquet"), 50, formula="~ a")
    for path in paths:
        with pytest.raises(kr.FileError, match="one of the inputs"):
            picked.write(path)
    picked.write(tmp_path / "new.parquet")


def test_a_model_never_replaces_a_mapped_array(tmp_path):
    frame, path = sample(), tmp_path / "x.npy"
    np.save(path, frame[["a", "b"]].to_numpy())
    with pytest.raises(kr.FileError, match="one of the inputs"):
        kr.fit(np.load(path, mmap_mode="r"), frame.y).save(path)
