"""The tuner and its cache, on the CPU."""

import os
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from conftest import WEFT, defines, sabotage, schedule_of, stand_in, weft, written
from test_checks import CHAOTIC, SAMPLED, SCATTER, TILE

GEMV = ["kernels/linalg.weft", "gemv", "--target", "cpu", *defines(T="f32", M=200, K=300)]


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("WEFT_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def origin():
    return re.search(r"^schedule +(\w+)", weft("explain", *GEMV).stdout, re.MULTILINE)[1]


def test_processes_share_a_cache_and_damage_is_a_miss(cache):
    assert origin() == "default"
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda _: weft("tune", *GEMV, "--budget", 1), range(2)))
    assert origin() == "tuned"
    for entry in cache.rglob("*"):
        if entry.is_file():
            entry.write_bytes(entry.read_bytes()[:-3])
    assert origin() == "default"
    assert "passed" in weft("run", *GEMV, "--random", "--check").stdout


def tune_until(tmp_path, options, pattern):
    """Ends the search at the first report on a candidate that matches. Returns the reports, result and winner."""
    command = [WEFT, "tune", *options, "--budget", 60, "--verify-all", "--verbose", "-o", tmp_path / "best"]
    with subprocess.Popen([*map(str, command)], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        reports = ""
        while not re.search(pattern, reports, re.MULTILINE) and (line := process.stderr.readline()):
            reports += line
        process.terminate()
        result, _ = process.communicate()
    assert re.search(pattern, reports, re.MULTILINE), reports
    return reports, result, (tmp_path / "best").read_text()


def tune_with_spoiled_rivals(tmp_path, monkeypatch, options, words, **settings):
    default = schedule_of(*options)
    sabotage(monkeypatch, tmp_path, keep=default, **settings)
    _, result, best = tune_until(tmp_path, options, words)
    assert best == default
    return result


@pytest.mark.parametrize(
    ("before", "words"), [("return", "WRONG"), ("__builtin_trap()", "crashed"), ("for (;;)", "hung")]
)
def test_a_bad_candidate_never_wins(tmp_path, monkeypatch, before, words):
    options = written(tmp_path, SAMPLED, N=100)
    assert "us, verified" in tune_with_spoiled_rivals(tmp_path, monkeypatch, options, words, before=before)


# The second schedule is spoiled too, so only the interpreter can say that the default is the one that is right.
@pytest.mark.parametrize(
    ("source", "words", "verdict"),
    [
        (SAMPLED, "is 5, but the interpreter gives", "us, verified"),
        (SCATTER, "8 elements of Y differ", "not verified"),
        (CHAOTIC, "8 elements of Y differ", "not verified"),
    ],
    ids=["sampled", "too costly", "chaotic"],
)
def test_a_candidate_with_a_wrong_tile_never_wins(tmp_path, monkeypatch, source, words, verdict):
    options = written(tmp_path, source, N=200_000)
    assert verdict in tune_with_spoiled_rivals(tmp_path, monkeypatch, options, words, spoil=f"{TILE} Y[k] = 5")


def test_a_default_with_a_wrong_tile_does_not_win(tmp_path, monkeypatch):
    options = written(tmp_path, SAMPLED, N=200_000)
    default = schedule_of(*options)
    sabotage(monkeypatch, tmp_path, only=default, spoil=f"{TILE} Y[k] = 5")
    reports, result, best = tune_until(tmp_path, options, r"^\w+ +verified")
    assert re.match("default +WRONG", reports)
    assert "us, verified" in result
    assert best != default


def test_a_kernel_that_the_interpreter_cannot_decide_is_tuned(tmp_path, monkeypatch):
    options = written(tmp_path, CHAOTIC, N=1000)
    default = schedule_of(*options)
    sabotage(monkeypatch, tmp_path, only=default, spoil="for (volatile int k = 0; k < 50000000; k++)")
    _, result, best = tune_until(tmp_path, options, "^(seed|neighbour) +accepted")
    assert "check      not verified: rounding" in result
    assert best != default


def test_past_its_budget_the_tuner_runs_only_the_default_and_the_second_schedule_once(tmp_path, monkeypatch):
    options = written(tmp_path, SCATTER, N=100_000)
    count = f'extern int system(const char *); system("echo >> {tmp_path}/runs; sleep 0.01")'
    sabotage(monkeypatch, tmp_path, spoil=count)
    assert "1 candidate in" in weft("tune", *options, "--budget", 0.001).stdout
    assert len((tmp_path / "runs").read_text()) == 2


def test_bench_takes_fewer_samples_of_a_slow_kernel(tmp_path, monkeypatch):
    slow = (
        f'extern int system(const char *); system("cd {tmp_path}; echo >> runs; [ $(wc -l < runs) != 2 ] || sleep 1.1")'
    )
    sabotage(monkeypatch, tmp_path, spoil=slow)
    report = weft("bench", *written(tmp_path, SAMPLED, N=10), "--no-roofline", "--seconds", 1e-9).stdout
    assert re.search("the median of [1-4],", report)


def test_a_compiler_that_never_ends_does_not_hold_up_the_end(tmp_path, monkeypatch):
    options = written(tmp_path, SAMPLED, N=10)
    sabotage(monkeypatch, tmp_path, keep=schedule_of(*options), stall=tmp_path / "stalled")
    assert "1 candidate in" in weft("tune", *options, "--budget", 1, "--jobs", 4).stdout


def test_the_macros_are_checked_in_every_element(tmp_path):
    source = "kernel k(A: f32[M,K], x: f32[K], a: f32) -> (y: f32[M]) { y[i] = a * sum[j](A[i,j] * x[j]) }"
    options = [*written(tmp_path, source, M=100, K=5000), "--target", "cuda", "--mdh", "--budget", 0.01]
    report = weft("tune", *options, env=stand_in(tmp_path, cuda="sm_86")).stdout
    assert "us, verified" in report
    assert "-DNUM_WG_R_1=" in report


def test_the_check_of_a_long_sum_does_not_depend_on_the_cores():
    options = [
        "kernels/grids.weft",
        "cg_step",
        "--target",
        "cpu",
        "--random",
        "--check",
        *defines(T="f32", H=700, W=500),
    ]
    cores = os.sched_getaffinity(0)
    together = weft("run", *options).stdout
    os.sched_setaffinity(0, {min(cores)})
    try:
        alone = weft("run", *options).stdout
    finally:
        os.sched_setaffinity(0, cores)
    assert re.search(r"passed: \d+ of", together)[0] in alone


def test_a_fault_late_in_a_long_sum_is_reported(tmp_path):
    (tmp_path / "k.weft").write_text("kernel k(X: f32[9], at: i32[N]) -> (s: f32) { s = sum[n](X[at[n]]) }")
    at = np.zeros(2_000_000, np.int32)
    at[1_500_000], at[-1] = 77, 88
    np.save(tmp_path / "at.npy", at)
    done = weft("tune", tmp_path / "k.weft", f"at={tmp_path / 'at.npy'}", "--target", "cpu", status=1)
    assert "is 77, not in 0..9" in done.stderr
