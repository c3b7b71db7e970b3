"""keyrows leaves the process as it found it, and its cache never serves a wrong kernel."""

import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numba
import pytest
from containers import sample

import keyrows as kr
from keyrows import jit

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs fork, SIGHUP or size limits")

KERNELS = """
from keyrows.constant import OFFSET
from keyrows.jit import kernel

def times(factor):
    def scaled(x):
        return factor * x + OFFSET
    return kernel(scaled)
"""
RUN = """
import contextlib, sys
from keyrows import progress
from keyrows.kernels import times
if "full" in sys.argv:
    import resource
    resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500))
compiled = []
with progress.listening(lambda *task: contextlib.nullcontext(compiled.append(task))):
    print(*(times(int(factor))(10) for factor in sys.argv[1]), len(compiled))
"""


@pytest.fixture
def package(tmp_path):
    """A copy of keyrows, with a closure whose constant lies in another file."""
    folder = tmp_path / "keyrows"
    shutil.copytree(Path(kr.__file__).parent, folder, ignore=shutil.ignore_patterns("__pycache__"))
    (folder / "kernels.py").write_text(KERNELS)
    (folder / "constant.py").write_text("OFFSET = 0")
    return folder


def start(package, *arguments):
    env = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    command = [sys.executable, "-B", "-c", RUN, *arguments]
    return subprocess.Popen(command, cwd=package.parent, env=env, stdout=subprocess.PIPE)


def results(process):
    """Each kernel's value at 10, and then how many had to be compiled."""
    return list(map(int, process.communicate()[0].split()))


def test_racing_closures_get_their_own_kernels_until_any_source_changes(package):
    racing = [start(package, factor) for factor in "23"]
    assert list(map(results, racing)) == [[20, 1], [30, 1]]
    assert results(start(package, "32")) == [30, 20, 0]
    (package / "constant.py").write_text("OFFSET = 1")
    assert results(start(package, "2")) == [21, 1]
    assert len(list(package.glob("__pycache__/kernels.*/*/*"))) == 1


@posix
def test_failed_writes_and_swapped_files_are_harmless(package):
    assert results(start(package, "23", "full")) == [20, 30, 2]
    assert results(start(package, "23")) == [20, 30, 2]
    first, second = package.glob("__pycache__/kernels.*/*/*")
    shutil.copy(first, second)
    assert results(start(package, "23")) == [20, 30, 1]


def test_a_kernel_closes_over_constants_only():
    factors = [2]
    with pytest.raises(TypeError, match="only numbers and text"):
        jit.kernel(lambda x: factors[0] * x)


def test_numba_still_compiles_a_function_without_a_module():
    names = {}
    exec("def twice(x): return 2 * x", names)
    assert numba.njit(names["twice"])(4) == 8


FORK = """
import os, signal, dask.dataframe, keyrows, pandas, polars
from keyrows.sources import forks
forks._PATIENCE = 1
frame = pandas.read_csv("a.csv")
for data in (frame, "a.csv", polars.scan_csv("a.csv"), dask.dataframe.from_pandas(frame, 2)):
    keyrows.fit(data, "y ~ a")
    if not os.fork():
        signal.alarm(20)
        try:
            print(keyrows.fit(data, "y ~ a").nobs, flush=True)
        except keyrows.KeyrowsError as error:
            print("spawn" if "spawn" in str(error) else error, flush=True)
        os._exit(0)
    os.wait()
"""


@posix
def test_a_fit_in_a_forked_child_works_or_says_to_spawn(tmp_path):
    sample().to_csv(tmp_path / "a.csv", index=False)
    said = subprocess.check_output([sys.executable, "-c", FORK], cwd=tmp_path, text=True).split()
    assert (len(said), said[0]) == (4, "600")
    assert set(said) <= {"600", "spawn"}


@posix
def test_a_hangup_leaves_no_temporary_file(tmp_path):
    flags = ["simulate", "-n", "100000000", "-p", "2", "-o", "big.csv.gz"]
    with subprocess.Popen(
        [sys.executable, "-m", "keyrows", *flags],
        cwd=tmp_path,
        preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL),  # even under nohup
    ) as command:
        while command.poll() is None and not any(f.stat().st_size for f in tmp_path.iterdir()):
            time.sleep(0.02)
        command.send_signal(signal.SIGHUP)
    assert command.returncode == 129
    assert not list(tmp_path.iterdir())
