"""Checks, through each way in. tests/eval has the kinds of fault that they find between the interpreter's samples."""

import importlib
import json
import re
import sys

import numpy as np
import pytest
from conftest import BUILD, need, needs_library, run, sabotage, schedule_of, stand_in, weft, written

TILE = "for (int k = 70032; k < 70040; k++)"
# The interpreter can afford about a tenth of the elements of this,
SAMPLED = "kernel k(X: f32[N]) -> (Y: f32[N]) { Y[i] = sum[r in 0..1000](X[i] * r) }"
# and none of this.
SCATTER = """kernel k(X: f32[N]) -> (Y: f32[N]) {
  Y[i] = 0
  let part[n] = sum[r in 0..1000](X[n] * r)
  Y[(7 * n) % N] += part[n]
}"""
CHAOTIC = "kernel k(X: f32[N]) -> (Y: f32[N]) { Y[i] = fold[t in 0..200](s = abs(X[i]), 3.9 * s * (1 - s)) }"


def counts(report):
    found = re.search(r"passed: (\d+) of (\d+) elements compared with the interpreter, and (\d+) more agree", report)
    return map(int, found.groups())


@pytest.mark.parametrize("target", ["cpu", "opencl", "cuda"])
def test_every_element_is_compared(tmp_path, target):
    need(target)
    source = "kernel k(X: f32[N], Y: f32[N]) -> (Y) { Y[i] = sqrt(Y[i] - 0.5) + sum[r in 0..1000](X[i] * r) }"
    report = weft("run", *written(tmp_path, source, N=100_000), "--target", target, "--random", "--check").stdout
    compared, elements, agreed = counts(report)
    assert "NaN" in report
    assert 0 < compared < elements == compared + agreed


def test_a_wrong_tile_between_the_samples_fails(tmp_path, monkeypatch):
    options = written(tmp_path, SAMPLED, N=1_000_000)
    sabotage(monkeypatch, tmp_path, only=schedule_of(*options), spoil=f"{TILE} Y[k] = 0.5f")
    done = weft("bench", *options, "--no-roofline", status=1)
    assert re.search(r"Y\[7003\d\] is 0.5, but the interpreter gives", done.stderr)


@pytest.mark.parametrize(
    ("spoil", "status", "words"),
    [
        ("", 0, "passed: 100000 of 100000 elements agree with a second schedule"),
        (f"{TILE} Y[k] = 1e9f", 3, "not verified: 8 elements of Y differ between two schedules"),
    ],
    ids=["right", "spoiled"],
)
def test_a_second_schedule_stands_in_for_the_interpreter(tmp_path, monkeypatch, spoil, status, words):
    options = written(tmp_path, SCATTER, N=100_000)
    sabotage(monkeypatch, tmp_path, only=schedule_of(*options), spoil=spoil)
    assert words in weft("run", *options, "--random", "--check", status=status).stdout


def test_a_check_without_its_second_schedule_does_not_pass(tmp_path, monkeypatch):
    options = written(tmp_path, SCATTER, N=100_000)
    sabotage(monkeypatch, tmp_path, keep=schedule_of(*options), spoil="this is not C")
    report = weft("run", *options, "--random", "--check", status=3).stdout
    assert "100000 elements of Y were compared with nothing; no second schedule could run" in report


def test_a_result_that_is_not_verified_is_still_given(tmp_path):
    options = written(tmp_path, CHAOTIC, N=100)
    report = weft("run", *options, "--random", "--check", "-o", tmp_path / "y.npy", status=3).stdout
    assert report.startswith("check      not verified: rounding or the order of writes may give any value to 100 of")
    assert np.load(tmp_path / "y.npy").max() <= 1
    timed = json.loads(weft("bench", *options, "--json", "--no-roofline", "--seconds", 0.01, status=3).stdout)
    assert (timed["verified"], timed["elements_verified"], timed["elements_agreed"]) == (False, 0, 100)


@needs_library
def test_python_tells_not_verified_from_passed(monkeypatch):
    monkeypatch.syspath_prepend(BUILD / "python")
    package = importlib.import_module("weft")
    x = np.linspace(0.1, 0.9, 100_000, dtype=np.float32)
    assert package.kernel(SCATTER).check(x) == package.Verdict(elements=100_000, compared=0, worst=0, agreed=100_000)
    with pytest.raises(package.NotVerifiedError, match="any value"):
        package.kernel(CHAOTIC).check(x[:100])
    tuned = package.kernel(CHAOTIC).tune(x[:100], budget=0.01)
    assert not tuned.verified
    assert "any value" in tuned.doubt


@needs_library
def test_a_view_that_holds_the_right_result_must_still_be_written(tmp_path, monkeypatch):
    source = "kernel k(X: i32[M,N]) -> (Y: i32[M,N]) { Y[i,j] = X[i,j] }"
    sabotage(monkeypatch, tmp_path, before="return")
    script = f"""
import numpy, weft
whole = numpy.ones((6, 9), "i4")
try:
    weft.kernel({source!r}).check(numpy.ones((4, 3), "i4"), Y=whole[::2, 6:2:-1].T)
except weft.CheckError as error:
    print(error, (whole == 1).sum())
"""
    report = run(sys.executable, "-c", script, cwd=BUILD / "python")
    assert report.endswith("12 of 12 compared elements are wrong 42\n")


def test_a_gpu_runs_the_second_schedule_too(tmp_path):
    options = [*written(tmp_path, SAMPLED.replace("1000]", "300]"), N=100_000), "--target", "cuda"]
    report = weft("run", *options, "--random", "--check", env=stand_in(tmp_path, cuda="sm_86", lazy=1)).stdout
    compared, elements, agreed = counts(report)
    assert compared + agreed == elements


def test_edited_ptx_that_skips_one_block_fails_on_cuda(tmp_path):
    need("cuda")
    options = [*written(tmp_path, SAMPLED, N=4_000_000), "--target", "cuda"]
    ptx = weft("emit", *options, "--to", "ptx").stdout
    skip = r"{ .reg .pred skips; .reg .u32 block; mov.u32 block, %ctaid.x; setp.eq.u32 skips, block, 77; @skips ret; }"
    last = ptx.index("ld.param", ptx.rindex(".entry"))
    (tmp_path / "k.ptx").write_text(f"{ptx[:last]}{skip}\n{ptx[last:]}")
    assert "nan, but" in weft("run", *options, "--random", "--ptx", tmp_path / "k.ptx", status=1).stderr
