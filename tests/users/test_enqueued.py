"""Bad subscripts and the lifetimes of kernels, where a call only enqueues. enqueued.py has the programs."""

import importlib.util
import os
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import BUILD, need, stand_in

LIBRARIES = ["stand-in", "torch", "cupy"]


@pytest.fixture(scope="module")
def run_program(tmp_path_factory):
    on_stand_in = stand_in(tmp_path_factory.mktemp("stand_in"), cuda="sm_86", lazy=1)

    def run(library, *words, status=0):
        if library != "stand-in":
            need("cuda")
            if not importlib.util.find_spec(library):
                pytest.skip(f"there is no {library}")
        environment = {**(on_stand_in if library == "stand-in" else os.environ), "PYTHONPATH": str(BUILD / "python")}
        command = [sys.executable, Path(__file__).with_name("enqueued.py"), library, *words]
        done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120, check=False)
        assert done.returncode == status, done.stderr
        return done

    return run


@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize(
    "program",
    [
        "a_later_call_raises",
        "only_the_calling_thread_is_told",
        "a_collected_kernel_finishes_and_reports",
        "a_graph_keeps_its_kernels_and_reports",
    ],
)
def test_a_fault_is_raised_once(run_program, library, program):
    assert "BoundsError" not in run_program(library, program).stderr


@pytest.mark.parametrize("program", ["a_launch_does_not_wait", "a_forked_child_is_refused_the_gpu_and_has_the_cpu"])
def test_what_the_driver_is_asked(run_program, program):
    assert "Error" not in run_program("stand-in", program).stderr


@pytest.mark.parametrize("library", LIBRARIES)
def test_arch_names_an_older_gpu(run_program, library):
    assert "Error" not in run_program(library, "an_older_plan_runs").stderr


@pytest.mark.parametrize(
    ("library", "start"), [*((library, ()) for library in LIBRARIES), ("stand-in", ["fork"]), ("stand-in", ["spawn"])]
)
def test_a_fault_that_nobody_saw_fails_the_process(run_program, library, start):
    done = run_program(library, "ends_unaware", *start, status=1)
    assert done.stdout == "This is still in a buffer.\n"
    assert done.stderr.count("weft.BoundsError, at exit") == 1
    assert "table" in done.stderr
