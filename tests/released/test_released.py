"""What users stored with a release opens, whole, in every later one.

The files beside this one were written by Weft's releases, and must never change. The manifests say how each was made,
and `programs` holds the programs as they were when the schedules were saved. A new format adds files.
"""

import csv
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

HERE = Path(__file__).resolve().parent
BUILD = Path(os.environ.get("WEFT_BUILD", HERE.parents[1] / "build")).resolve()
os.environ["HDF5_PLUGIN_PATH"] = str(BUILD / "lib" / "hdf5")


def each_row(folder, name, is_wanted):
    with (HERE / folder / "manifest.tsv").open() as file:
        rows = [row for row in csv.DictReader(file, delimiter="\t") if is_wanted(row)]
    return pytest.mark.parametrize("row", rows, ids=[row[name] for row in rows])


def run(command, *words):
    done = subprocess.run([BUILD / "bin" / command, *words], capture_output=True, text=True, check=False, timeout=300)
    assert done.returncode == 0, done.stderr
    return done.stdout


def assert_is_stored(decoded, row):
    stored = np.load(HERE / "bwc" / row["decoded"])
    assert (decoded.dtype, decoded.shape, decoded.tobytes()) == (stored.dtype, stored.shape, stored.tobytes())


def scheduled(row):
    defines = [f"-D{define}" for define in row["defines"].split()]
    return HERE / "programs" / row["program"], row["kernel"], "--schedule", HERE / "schedules" / row["file"], *defines


@each_row("bwc", "decoded", lambda row: row["stream"].endswith(".bwc"))
def test_a_stream_decodes_bit_for_bit(row, tmp_path):
    run("bwc", "-D", HERE / "bwc" / row["stream"], "-O", tmp_path / "out.npy", *row["decoded with"].split())
    assert_is_stored(np.load(tmp_path / "out.npy"), row)


@each_row("bwc", "decoded", lambda row: row["stream"].endswith(".h5"))
def test_an_hdf5_file_decodes_bit_for_bit(row):
    with pytest.importorskip("h5py").File(HERE / "bwc" / row["stream"]) as file:
        assert_is_stored(file["field"][...], row)


@each_row("schedules", "file", lambda row: not row["arch"].startswith("sm_"))
def test_a_cpu_schedule_gives_right_results(row):
    assert "passed" in run("weft", "run", *scheduled(row), "--target", "cpu", "--random", "--check")


@each_row("schedules", "file", lambda row: row["arch"].startswith("sm_"))
def test_a_gpu_schedule_loads(row):
    assert "__global__" in run("weft", "emit", *scheduled(row), "--arch", row["arch"], "--to", "cuda")
