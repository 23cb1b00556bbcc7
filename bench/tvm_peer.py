"""A product, batched or not, as TVM's MetaSchedule tunes it. Needs apache-tvm 0.27, xgboost, cloudpickle and psutil."""

from __future__ import annotations

import contextlib
import os
import sys
import tempfile
from functools import partial
from typing import Any

import numpy as np
import tvm
from tvm import te
from tvm.s_tir import meta_schedule

from .measure import Work


def tuned_product(inputs: list[Any], result: Any, trials: int) -> Work:
    cores = len(os.sched_getaffinity(0))
    os.environ["TVM_NUM_THREADS"], os.environ["TVM_BIND_THREADS"] = str(cores), "0"
    a, b = (te.placeholder(value.shape, value.dtype.name) for value in inputs)
    k = te.reduce_axis((0, inputs[0].shape[-1]))
    c = te.compute(result.shape, lambda *at: te.sum(a[(*at[:-1], k)] * b[(*at[:-2], k, at[-1])], axis=k))
    function = te.create_prim_func([a, b, c])
    target = tvm.target.Target({"kind": "llvm", "mcpu": tvm.target.codegen.llvm_get_system_cpu(), "num-cores": cores})
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(sys.stderr):
        found = meta_schedule.tune_tir(function, target, folder, trials, num_tuning_cores=cores, seed=1)
        built = tvm.compile(meta_schedule.tir_integration.compile_tir(found, function, target).mod, target)
    arrays = [tvm.runtime.tensor(value) for value in (*inputs, result)]  # Copies, which are aligned as it needs.
    built(*arrays)
    np.copyto(result, arrays[-1].numpy())
    return partial(built, *arrays)
