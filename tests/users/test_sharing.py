"""Kernels that are shared: by threads, by processes, and with the arrays of other libraries."""

import copy
import ctypes
import gc
import importlib
import multiprocessing
import pickle
import sys
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from conftest import BUILD

sys.path.insert(0, str(BUILD / "python"))
weft = importlib.import_module("weft")

GATHER = "kernel gather(table: f32[N], at: i32[M]) -> (y: f32[M]) { y[i] = table[at[i]] }"
BUMP = "kernel bump(X: T[N]) -> (X) { X[i] = X[i] + 1 }"
TWICE = "kernel twice(X: T[N]) -> (Y: T[N]) { Y[i] = 2 * X[i] }"


def test_a_bad_subscript_is_raised_in_the_thread_that_made_the_call():
    gather = weft.kernel(GATHER, threads=1)

    def count_errors(place):
        at, errors = np.full(20000, place, np.int32), 0
        for _ in range(300):
            try:
                gather(np.ones(8, np.float32), at)
            except weft.BoundsError:
                errors += 1
        return errors

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(count_errors, [8, 0, -1, 7])) == [300, 0, 300, 0]


# Bound calls


@pytest.mark.parametrize("part", [np.s_[:], np.s_[1:]], ids=["whole", "view"])
def test_a_bound_array_cannot_be_resized(part):
    x = np.ones(4)
    step = weft.kernel(BUMP).bind(x if part == np.s_[:] else x[part])
    with pytest.raises(ValueError, match="resize"):
        x.resize(1 << 20, refcheck=False)
    assert step()[-1] == 2
    del step
    x.resize(1 << 20, refcheck=False)


def test_a_bound_call_does_not_write_what_has_become_read_only():
    x = np.ones(4)
    step = weft.kernel(BUMP).bind(x)
    x.flags.writeable = False
    with pytest.raises(weft.ArgumentError, match="X: .* read-only"):
        step()
    assert x.tolist() == [1] * 4


def test_a_copy_of_a_bound_call_is_bound_to_the_copies():
    x = np.ones(4)
    other, step = copy.deepcopy((x, weft.kernel(BUMP).bind(x)))
    assert step() is other
    assert (x[0], other[0]) == (1, 2)


# DLPack


class VersionedTensor(ctypes.Structure):
    _fields_ = (("major", ctypes.c_uint32), ("manager_and_deleter", ctypes.c_void_p * 2), ("flags", ctypes.c_uint64))


class Exporter:
    """An array of a library that Weft does not know. `patch` may change its DLManagedTensorVersioned."""

    def __init__(self, array, patch=None):
        self.array, self.patch = array, patch

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()

    def __dlpack__(self, *, max_version):
        capsule = self.array.__dlpack__(max_version=max_version)
        if self.patch:
            self.patch(VersionedTensor.from_address(pointer_in(capsule, b"dltensor_versioned")))
        return capsule


class UnversionedExporter(Exporter):
    def __dlpack__(self):
        return self.array.__dlpack__()


pointer_in = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
needs_versions = pytest.mark.skipif(np.lib.NumpyVersion(np.__version__) < "2.1.0", reason="NumPy has no DLPack 1")


@needs_versions
@pytest.mark.parametrize("kind", [Exporter, UnversionedExporter])
def test_dlpack_with_and_without_versions(kind):
    x = np.arange(6.0)
    weft.kernel(BUMP)(kind(x[::-2]))
    assert x.tolist() == [0, 2, 2, 4, 4, 6]


@needs_versions
def test_a_read_only_export_is_read_and_not_written():
    x, y = np.frombuffer(np.ones(3).tobytes()), np.zeros(3)
    weft.kernel(TWICE)(Exporter(x), Y=y)
    assert y.tolist() == [2] * 3
    for kind in (Exporter, UnversionedExporter):
        with pytest.raises(weft.ArgumentError, match="read-?only"):
            weft.kernel(BUMP)(kind(x))
    assert x.tolist() == [1] * 3


@needs_versions
@pytest.mark.parametrize(("field", "message"), [("major", "DLPack 2.0"), ("flags", "only a copy")])
def test_an_export_that_cannot_be_used_is_refused(field, message):
    with pytest.raises(weft.ArgumentError, match=message):
        weft.kernel(BUMP)(Exporter(np.ones(3), lambda managed: setattr(managed, field, 2)))


@needs_versions
def test_a_bound_export_is_followed_when_it_moves():
    x = Exporter(np.ones(3))
    step = weft.kernel(BUMP).bind(x)
    x.array = np.zeros(3)
    step()
    assert x.array.tolist() == [1] * 3


# Pickles and processes


def test_a_pickled_kernel_has_its_options_in_another_process(tmp_path):
    source, schedule = tmp_path / "k.weft", tmp_path / "k.schedule"
    source.write_text("\ufeff# Größe\nkernel k(X: T[N]) -> (Y: U[N]) { Y[i] = X[i] * BY }\n" + TWICE)
    schedule.write_text("weft-schedule 2\nstage tile=2")
    program = weft.load(source)
    kernel = program.kernel("k", define={"U": np.int16, "BY": 3}, dynamic="N", schedule=schedule, threads=1)
    source.unlink()
    schedule.unlink()
    x = np.ones(5)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        y = pool.submit(kernel, x).result()
        assert (y.dtype, y.tolist()) == (np.int16, [3] * 5)
        assert pool.submit(kernel.explain, x).result() == kernel.explain(x)
        assert pool.submit(getattr, program, "twice").result()(x).tolist() == [2] * 5
        with pytest.raises(weft.BoundsError, match="table") as raised:
            pool.submit(weft.kernel(GATHER), np.float32([1]), np.int32([1])).result()
    assert raised.value.line == 1
    assert copy.deepcopy(kernel).options == pickle.loads(pickle.dumps(kernel)).options == kernel.options


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_child_runs_a_kernel_that_other_threads_were_in_at_the_fork():
    gather, must_stop = weft.kernel(GATHER, dynamic="N", threads=1), threading.Event()
    table, at = np.ones(4000, np.float32), np.int32([0])

    def run():
        sys.exit(int(gather(table, at)[0] != 1))

    def keep_busy():
        for step in range(2, 2000):
            if not must_stop.is_set():
                gather.explain(table[::step], at)
                gather(table, at)

    with ThreadPoolExecutor(2) as pool:
        busy = [pool.submit(keep_busy) for _ in range(2)]
        for _ in range(10):
            child = multiprocessing.get_context("fork").Process(target=run, daemon=True)
            child.start()
            child.join(60)
            assert child.exitcode == 0
        must_stop.set()
    assert not any(work.exception() for work in busy)


# Eviction


def loaded_kernels():
    gc.collect()
    return len(
        {line.split()[5] for line in Path("/proc/self/maps").read_text().splitlines() if ".so (deleted)" in line}
    )


def test_the_kernels_of_a_process_share_one_limit():
    program, x = weft.parse(TWICE), np.ones(1)
    steps = [program.kernel(untuned=True).bind(x) for _ in range(4200)]
    assert all(step() == 2 for step in steps)
    assert loaded_kernels() == 4096
    assert steps[0]() == 2
