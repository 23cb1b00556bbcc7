"""Weft in other people's processes: forked children, and those in which OpenMP binds threads."""

import os
import sys
import textwrap

import pytest
from conftest import BUILD, need, run, stand_in
from test_nvrtc import WHEEL_12, compilations, install, without_nvrtc

# `team()` stands for any other user of libgomp. `work()` gives the threads that a kernel has started.
PRELUDE = """
import ctypes, multiprocessing, os, threading, numpy

def team():
    nothing = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(lambda _: None)
    ctypes.CDLL("libgomp.so.1").GOMP_parallel(nothing, None, 2, 0)

def threads():
    return set(map(int, os.listdir("/proc/self/task")))

def work(length=2**20, count=3):
    import weft
    before = threads()
    twice = weft.kernel("kernel twice(x: T[N]) -> (y: T[N]) { y[i] = 2 * x[i] }", threads=count)
    assert (twice(numpy.ones(length, "f4")) == 2).all()
    return threads() - before

def compress(**options):
    import weft.bwc
    return bytes(weft.bwc.compress(numpy.sin(numpy.arange(64.0**3) / 99).reshape(64, 64, 64), 4, **options))

def in_child(function, *arguments):
    with multiprocessing.get_context("fork").Pool(1) as pool:
        return pool.apply_async(function, arguments).get(60)
"""


def python(code, environment=os.environ, **variables):
    variables = {"PYTHONPATH": str(BUILD / "python"), "OPENBLAS_NUM_THREADS": "1", **variables}
    return run(
        sys.executable, "-c", PRELUDE + textwrap.dedent(code), env={**environment, **variables}, timeout=120
    ).strip()


@pytest.mark.parametrize("before", ["work()", "team()", "import weft; team()"])
def test_a_forked_child_runs_kernels_on_several_threads(before):
    assert python(f"{before}; print(len(in_child(work)) >= 2)") == "True"


def test_the_usual_process_runs_kernels_on_the_calling_thread():
    assert python("team(); print(len(work(count=2)))") == "0"


def test_a_forked_child_compresses():
    assert python("work(); print(compress() == in_child(compress))") == "True"


def test_the_workers_of_a_data_loader_run_kernels():
    pytest.importorskip("torch")
    code = """
        import torch
        torch.ones(2**22).exp()
        loader = torch.utils.data.DataLoader(range(4), num_workers=2, collate_fn=lambda _: len(work()), timeout=60)
        print(len(list(loader)))
    """
    assert python(code) == "4"


def test_a_fork_while_another_thread_compiles(tmp_path):
    code = """
        import glob, time, weft
        twice = weft.kernel("kernel twice(x: T[N]) -> (y: T[N]) { y[i] = 2 * x[i] }", dynamic=["N"])
        def last(length):
            return float(twice(numpy.ones(length, "f4"))[-1])
        last(8)
        other = threading.Thread(target=last, args=(2**20,))
        other.start()
        while other.is_alive() and not glob.glob("kernels/*.lock", root_dir=os.environ["WEFT_CACHE"]):
            time.sleep(0.001)
        print(in_child(last, 2**20))
    """
    assert python(code, WEFT_CACHE=str(tmp_path)) == "2.0"


REFUSAL = """
    def refusal(target):
        import weft._binding
        try:
            weft._binding.open_context(target, 0, None)
        except weft.DeviceError as error:
            return str(error)
"""


def test_cuda_that_another_library_started_is_refused_in_the_child(tmp_path):
    code = REFUSAL + "    ctypes.CDLL('libcuda.so.1').cuInit(0); print(in_child(refusal, 'cuda'))"
    assert "forked child" in python(code, stand_in(tmp_path, cuda="sm_80"))


def test_opencl_that_another_library_started_does_not_hang_the_child():
    need("opencl")
    code = """
    opencl, platform, count = ctypes.CDLL("libOpenCL.so.1"), ctypes.c_void_p(), ctypes.c_uint()
    opencl.clGetPlatformIDs(1, ctypes.byref(platform), None)
    opencl.clGetDeviceIDs(platform, ctypes.c_uint64(0xFFFFFFFF), 0, None, ctypes.byref(count))
    print(in_child(refusal, "opencl"))
    """
    assert "forked child" in python(REFUSAL + code)


def test_a_child_may_be_the_first_to_use_a_driver(tmp_path):
    need("opencl")
    code = REFUSAL + "    work(); print(in_child(refusal, 'cuda'), in_child(refusal, 'opencl'))"
    assert python(code, stand_in(tmp_path, cuda="sm_80")) == "None None"


BINDINGS = [{"OMP_PROC_BIND": "true"}, {"OMP_PLACES": "threads"}, {"OMP_PROC_BIND": "spread", "OMP_PLACES": "threads"}]


@pytest.mark.parametrize("binding", BINDINGS, ids=str)
@pytest.mark.parametrize("before", ["pass", "team()"])
def test_binding_by_openmp_leaves_all_cores(tmp_path, binding, before):
    if len(os.sched_getaffinity(0)) < 2:
        pytest.skip("there is one core")
    compiler = tmp_path / "cc"
    compiler.write_text(f'#!/bin/sh\nenv -u OMP_NUM_THREADS nproc > "{tmp_path}/cores"\nexec cc "$@"\n')
    compiler.chmod(0o700)
    code = f"""
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
        {before}
        own = os.sched_getaffinity(0)
        work(count=2)
        import weft._binding, weft._native
        context = weft._binding.open_context("cpu", 0, None)
        print(weft._native.lib.weft_context_describe(context).contents.units, os.sched_getaffinity(0) == own)
    """
    assert python(code, WEFT_CC=str(compiler), WEFT_CACHE=str(tmp_path), OMP_NUM_THREADS="", **binding) == "2 True"
    assert (tmp_path / "cores").read_text().strip() == "2"


def test_python_finds_the_wheel_of_nvrtc_on_its_path(tmp_path):
    install(tmp_path / "vendor" / WHEEL_12, "12.2")
    code = f"import sys; sys.path.insert(0, {str(tmp_path / 'vendor')!r}); compress(target='auto')"
    python(code, without_nvrtc(tmp_path), PYTHONWARNINGS="error")
    assert compilations(tmp_path) == {"sm_86 12.2"}


def test_python_warns_when_auto_passes_over_a_gpu(tmp_path):
    code = """
        import warnings
        with warnings.catch_warnings(record=True) as caught:
            compress(target="auto")
        print(*(warning.message for warning in caught))
    """
    assert "the GPU cuda:0 cannot be used" in python(code, stand_in(tmp_path, cuda="sm_80", driver="12.0"))


def test_python_tunes_on_a_gpu_that_it_holds_with_the_nvrtc_that_it_found(tmp_path):
    install(tmp_path / "vendor" / WHEEL_12, "12.2")
    code = f"""
        import sys, weft
        sys.path.insert(0, {str(tmp_path / "vendor")!r})
        driver = ctypes.CDLL("libcuda.so.1")
        assert driver.cuInit(0) == driver.cuDevicePrimaryCtxRetain(ctypes.byref(ctypes.c_void_p()), 0) == 0

        class OnGpu:
            __dlpack_device__ = lambda self: (2, 0)
            __dlpack__ = lambda self, **_: numpy.ones(999, "f4").__dlpack__()

        twice = weft.kernel("kernel twice(x: T[N]) -> (y: T[N]) {{ y[i] = 2 * x[i] }}")
        print(twice.tune(OnGpu(), y=OnGpu(), budget=1).verified)
    """
    environment = without_nvrtc(tmp_path) | {"STAND_IN_EXCLUSIVE": str(tmp_path / "owner")}
    assert python(code, environment) == "True"
    assert compilations(tmp_path) == {"sm_86 12.2"}
