"""--arch for the commands that run a kernel, through the stand-in driver."""

import json

import pytest
from conftest import defines, schedule_of, stand_in, weft

GEMM = ["kernels/linalg.weft", "gemm", *defines(T="f16", M=70, N=48, K=136)]
VECADD = ["kernels/linalg.weft", "vecadd", *defines(T="f32", N=5000)]


def test_an_older_plan_runs_through_ptx(tmp_path):
    environment = stand_in(tmp_path, cuda="sm_90", log=tmp_path / "log")
    assert "passed" in weft("run", *GEMM, "--arch", "sm_75", "--random", "--check", env=environment).stdout
    compiled = [line.split()[2] for line in (tmp_path / "log").read_text().splitlines() if "CompileProgram" in line]
    assert set(compiled) == {"compute_75"}
    assert "unit=mma" in schedule_of(*GEMM, "--arch", "sm_75")


def test_a_tuned_schedule_serves_only_its_own_architecture(tmp_path):
    environment = stand_in(tmp_path, cuda="sm_89")
    assert " us, verified" in weft("tune", *VECADD, "--arch", "sm_80", "--budget", 1, env=environment).stdout
    for options, arch, origin in [(["--arch", "sm_80"], "sm_80", "tuned"), (["--arch", "sm_86"], "sm_86", "default")]:
        words = ["bench", *VECADD, *options, "--json", "--no-roofline", "--seconds", 0.01]
        found = json.loads(weft(*words, env=environment).stdout)
        assert (found["arch"], found["schedule"]) == (arch, origin)
    assert "schedule   default" in weft("explain", *VECADD, "--no-roofline", env=environment).stdout


@pytest.mark.parametrize(
    ("settings", "options", "status", "reason"),
    [
        ({"cuda": "sm_80"}, ["sm_86"], 1, "this GPU is sm_80, so it cannot run the plans of the newer sm_86"),
        ({"cuda": "sm_100"}, ["sm_90a"], 1, "lacks instructions that the plans of sm_90a use"),
        ({"cuda": "sm_90"}, ["sm_70"], 1, "which does not know sm_70"),
        ({"cuda": "sm_90", "driver": "12.2", "nvrtc": "12.8"}, ["sm_80"], 1, "whose PTX a driver for CUDA 12.2 cannot"),
        ({"hip": "gfx942"}, ["gfx90a"], 1, "this device is gfx942, not gfx90a"),
        ({}, ["sm_80"], 1, "no device is detected"),
        ({"cuda": "sm_90"}, ["sm_80", "--target", "cpu"], 2, "sm_80 is for the target cuda, not cpu"),
        ({}, ["avx2", "--target", "ref"], 2, "avx2 is for the target cpu, not ref"),
        ({"cuda": "sm_90"}, ["ampere"], 2, "unknown architecture"),
    ],
)
def test_what_the_device_cannot_run_is_refused(tmp_path, settings, options, status, reason):
    done = weft("run", *VECADD, "--random", "--arch", *options, env=stand_in(tmp_path, **settings), status=status)
    assert reason in done.stderr


def test_a_plan_with_too_much_shared_memory_is_refused(tmp_path):
    (tmp_path / "s").write_text("weft-schedule 2\nstage unit=mma tile=16,16 tile_k=512 stages=3 copy=cp.async\n")
    words = ["run", *GEMM, "--random", "--arch", "sm_80", "--schedule", tmp_path / "s"]
    assert "and this GPU has 101376" in weft(*words, env=stand_in(tmp_path, cuda="sm_86"), status=1).stderr
