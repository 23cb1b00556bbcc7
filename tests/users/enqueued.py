"""Programs whose calls are only enqueued, each for a process of its own: enqueued.py LIBRARY PROGRAM.

LIBRARY is torch or cupy on a GPU, or stand-in for an imitation of CuPy over the stand-in driver.
"""

import contextlib
import ctypes
import gc
import multiprocessing
import pickle
import sys
import types
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import weft

GATHER = "kernel gather(table: f32[N], at: i32[M]) -> (y: f32[M]) { y[i] = table[at[i]] }"
ROTATE = "kernel rotate(X: f32[N] wrap) -> (X) { X[i] = X[i+1] }"
TWICE = "kernel twice(X: f32[N]) -> (Y: f32[N]) { Y[i] = 2 * X[i] }"


class Torch:
    def __init__(self):
        import torch

        self.torch, self.wait = torch, torch.cuda.synchronize
        torch.cuda.set_stream(torch.cuda.Stream())

    def array(self, values):
        return self.torch.tensor(values, device="cuda")

    def delay(self):
        self.torch.cuda._sleep(500_000_000)

    def capture(self, work):
        graph = self.torch.cuda.CUDAGraph()
        with self.torch.cuda.graph(graph, stream=self.torch.cuda.current_stream()):
            work()
        return graph.replay


class CuPy:
    def __init__(self):
        import cupy

        self.array, self.wait = cupy.asarray, cupy.cuda.runtime.deviceSynchronize
        self.stream = cupy.cuda.Stream(non_blocking=True)
        self.stream.use()

    def delay(self):
        pass

    def capture(self, work):
        self.stream.begin_capture()
        work()
        return self.stream.end_capture().launch


class StandIn:
    STREAM = 16

    def __init__(self):
        self.driver, self.kept = ctypes.CDLL("libcuda.so.1"), []
        cupy = sys.modules["cupy"] = types.ModuleType("cupy")
        cupy.empty = lambda shape, dtype: self.array(np.empty(shape, dtype))
        cupy.cuda = types.SimpleNamespace(get_current_stream=lambda device: types.SimpleNamespace(ptr=self.STREAM))
        self.wait = self.driver.finish_queue

    def array(self, values):
        self.kept.append(values)  # As a pool does, so that a queued launch may still write it.
        return Imitation(values, self.wait)

    def delay(self):
        pass

    def capture(self, work):
        self.driver.stand_in_capture(ctypes.c_void_p(self.STREAM))
        work()
        self.driver.stand_in_capture(None)
        return self.driver.stand_in_replay


class Imitation:
    __module__ = "cupy"
    device = contextlib.nullcontext()

    def __init__(self, values, wait):
        self.values, self.wait, self.dtype, self.shape = values, wait, values.dtype, values.shape

    def __dlpack_device__(self):
        return 2, 0

    def __dlpack__(self, stream):
        return self.values.__dlpack__()

    def __setitem__(self, place, value):
        self.wait()
        self.values[place] = value

    def tolist(self):
        self.wait()
        return self.values.tolist()


def arrays(gpu, place):
    return gpu.array(np.float32([5, 6])), gpu.array(np.int32([0, place]))


def a_later_call_raises(gpu):
    gather, twice, (table, wrong) = weft.kernel(GATHER), weft.kernel(TWICE), arrays(gpu, 2)
    step = twice.bind(table)
    step()
    for later in (lambda: gather(*arrays(gpu, 1)), lambda: twice(table), step, gather.synchronize):
        gather(table, wrong)
        gpu.wait()
        with pytest.raises(weft.BoundsError, match=r"(?s)table.*earlier call of gather"):
            later()
    assert gather(*arrays(gpu, 1)).tolist() == [5, 6]
    gather.synchronize()


def only_the_calling_thread_is_told(gpu):
    gather, right, wrong = weft.kernel(GATHER), arrays(gpu, 1), arrays(gpu, 2)
    gpu.wait()
    with ThreadPoolExecutor(1) as other:
        other.submit(gather, *wrong).result()
        gpu.wait()
        gather(*right)
        gather.synchronize()
        assert isinstance(other.submit(gather, *right).exception(), weft.BoundsError)


def a_collected_kernel_finishes_and_reports(gpu):
    table, wrong = arrays(gpu, 2)
    gather = weft.kernel(GATHER)
    gather(*arrays(gpu, 1))
    gpu.delay()
    y = gather(table, wrong)
    del gather
    gc.collect()
    with pytest.raises(weft.BoundsError, match="table"):
        weft.kernel(TWICE)(table)  # It compiles, and so destroys the other.
    assert y.tolist() == [5, 0]


def a_graph_keeps_its_kernels_and_reports(gpu):
    (table, at), x, y = arrays(gpu, 1), gpu.array(np.float32([1, 2, 3])), gpu.array(np.float32([0, 0]))
    steps = [weft.kernel(GATHER).bind(table, at, y=y), weft.kernel(ROTATE).bind(x)]
    garbage = [weft.kernel(TWICE)]
    for step in (*steps, lambda: garbage[0](table)):
        step()
    gpu.wait()
    replay = gpu.capture(lambda: (garbage.clear(), gc.collect(), [step() for step in steps]))
    del step
    steps.clear()
    gc.collect()
    twice = weft.kernel(TWICE)
    twice(table)
    replay()
    assert x.tolist() == [3, 1, 2]
    at[1] = 2
    replay()
    assert y.tolist() == [5, 0]
    with pytest.raises(weft.BoundsError, match="table"):
        twice(table)


def a_launch_does_not_wait(gpu):
    """Only the stand-in can tell, whose launches do not run until something waits."""
    y = gpu.array(np.float32([0, 0]))
    step = weft.kernel(GATHER).bind(*arrays(gpu, 1), y=y)
    step()
    step()
    assert y.values.tolist() == [0, 0]
    assert y.tolist() == [5, 6]


def a_forked_child_is_refused_the_gpu_and_has_the_cpu(gpu):
    gather = weft.kernel(GATHER)
    step = gather.bind(*arrays(gpu, 1))
    step()

    def work():
        with pytest.raises(weft.DeviceError, match="forked child"):
            step()
        assert gather(np.float32([5]), np.int32([0])) == 5

    child = multiprocessing.get_context("fork").Process(target=work)
    child.start()
    child.join()
    assert child.exitcode == 0


def an_older_plan_runs(gpu):
    x, older = gpu.array(np.float32([1, 2])), weft.kernel(TWICE, arch="sm_75")
    assert older(x).tolist() == [2, 4]
    assert pickle.loads(pickle.dumps(older)).options.arch == "sm_75"
    with pytest.raises(weft.DeviceError, match="newer sm_190"):
        weft.einsum("i->i", x, arch="sm_190")
    with pytest.raises(weft.ArgumentError, match="sm_75 is for the target cuda, not cpu"):
        older(np.float32([1, 2]))


def ends_unaware(gpu):
    weft.kernel(GATHER)(*arrays(gpu, 2))
    print("This is still in a buffer.")


def main(library, program):
    globals()[program]({"torch": Torch, "cupy": CuPy, "stand-in": StandIn}[library]())


if __name__ == "__main__" and len(sys.argv) == 3:
    main(*sys.argv[1:])
elif __name__ == "__main__":  # A third word is the way to start a child that runs it.
    process = multiprocessing.get_context(sys.argv[3]).Process(target=main, args=sys.argv[1:3])
    process.start()
    process.join()
    sys.exit(process.exitcode)
