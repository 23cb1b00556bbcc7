"""gemm_runner and vecadd_runner."""

import csv
import json
import re
import subprocess
from xml.etree import ElementTree

import pytest
from conftest import BUILD, need


def runner(name, *words, status=0):
    done = subprocess.run([BUILD / "bin" / name, *map(str, words)], capture_output=True, text=True, check=False)
    assert done.returncode == status, done.stdout + done.stderr
    return done


def timed(output, size):
    line = rf"^kernel (\d+) \(\w+\) (?:\(blockDim\(\d+,\d+\)\) )?GFLOPS for size \({size}\): \d+\.\d\d"
    return [int(number) for number in re.findall(line, output, re.MULTILINE)]


@pytest.mark.parametrize(("target", "last"), [("cpu", 5), ("cuda", 12)])
def test_every_rung_takes_a_ragged_size(tmp_path, target, last):
    need(target)
    files = [word for kind in ("csv", "json", "svg") for word in (f"--{kind}", tmp_path / kind)]
    output = runner("gemm_runner", 2, 131, 67, 45, "--target", target, "--budget", 0.5, *files).stdout
    rungs = timed(output, "131x67x45")
    assert set(rungs) | {int(n) for n in re.findall(r"kernel (\d+) .* skipped", output)} == set(range(last + 1))
    assert {1, 2, 3, 4, last} <= set(rungs)
    assert [int(row["kernel"]) for row in csv.DictReader((tmp_path / "csv").read_text().splitlines())] == rungs
    assert [rung["kernel"] for rung in json.loads((tmp_path / "json").read_text())["rungs"]] == rungs
    assert len(ElementTree.parse(tmp_path / "svg").findall("{*}rect")) == len(rungs) + 1


@pytest.mark.parametrize("rung", [3, 8])
def test_the_gpu_rungs_run_on_opencl(rung):
    need("opencl")
    assert timed(runner("gemm_runner", 1, 33, 70, 19, "--target", "opencl", "--rung", rung).stdout, "33x70x19") == [
        rung
    ]


@pytest.mark.parametrize("target", ["cpu", "opencl", "cuda"])
def test_vecadd(target):
    need(target)
    output = runner("vecadd_runner", 2, 101, 3, 7, "--target", target).stdout
    assert timed(output, "101x3x7") == [1, 2, 3]
    assert output.count("GB/s: ") == 3


@pytest.mark.parametrize("rung", range(1, 13))
def test_a_rung_prints_without_its_gpu(rung):
    ptx = runner("gemm_runner", 1, 512, 512, 512, "--target", "sm_90a", "--rung", rung, "--print", "ptx").stdout
    assert ("mma" in ptx) == (rung >= 9)


@pytest.mark.parametrize(
    "words", ["", "1 2 3", "0 2 2 2", "1 2 2 x", "1 2 2 2 2", "1 2 2 2 --type i8", "1 2 2 2 --rung 99", "1 2 2 2 --csv"]
)
def test_bad_arguments(words):
    assert "Usage: gemm_runner ITERATIONS M N K" in runner("gemm_runner", *words.split(), status=2).stderr
