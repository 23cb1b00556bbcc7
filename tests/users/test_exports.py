"""The exports to LLVM, MLIR and Triton, each run by its own tools and compared with the interpreter."""

import os
import re
import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
from conftest import defines, need, run, tool, weft
from exported import CASES, Case, file_of

LOWERING = [
    "--one-shot-bufferize=bufferize-function-boundaries",
    "--convert-linalg-to-loops",
    "--expand-strided-metadata",
    "--lower-affine",
    "--convert-scf-to-cf",
    "--convert-math-to-llvm=approximate-log1p=false",
    "--convert-math-to-libm",
    "--convert-vector-to-llvm",
    "--convert-to-llvm",
    "--reconcile-unrealized-casts",
]


@pytest.mark.parametrize("name", CASES)
def test_llvm(tmp_path, name):
    compiler, case = tool("clang-19", "clang-18", "clang-17", "clang-16", "clang-15"), Case(tmp_path, name, CASES[name])
    (source,) = case.emit("llvm", "--name", "renamed")
    params = re.search(r"@renamed_launch\((.*)\)", Path(source).read_text())[1].split(", ")
    types = [{"ptr": "void *", "i32": "int", "i64": "long"}.get(param.split()[0], param.split()[0]) for param in params]
    declarations = f"long renamed_workspace_bytes(void);\nvoid renamed_launch({', '.join(types)});\n"
    (tmp_path / "renamed.h").write_text(declarations + "#define LAUNCH renamed_launch\n")
    run(compiler, "-O2", "-march=native", "-w", source, *case.write_caller(), "-lm")
    case.assert_caller_is_right()


def mlir_main(case, text):
    """Calls the kernel on constants, and prints the bits of each result."""
    params, results = re.search(r"_launch\((.*)\) -> \((.*)\) {", text).groups()
    types, lines = [param.partition(": ")[2] for param in params.split(", ")], []
    for param, kind in zip(case.inputs, types, strict=True):
        value = case.values[param]
        spelled = f"{value.item():.17e}" if value.ndim == 0 and value.dtype.kind == "f" else value
        spelled = spelled if case.is_scalar(param) else f'dense<"0x{value.tobytes().hex()}">'
        lines.append(f"%{param} = arith.constant {spelled} : {kind}")
    arguments, kinds = ", ".join(f"%{param}" for param in case.inputs), results.split(", ")
    lines.append(f"%got:{len(kinds)} = call @{case.name}_launch({arguments}) : ({', '.join(types)}) -> ({results})")
    lines += [f"%c{n} = arith.constant {n} : index" for n in range(400)]
    for k, (param, kind) in enumerate(zip(case.outputs, kinds, strict=True)):
        shape, bits = case.values[param].shape, f"i{8 * case.values[param].itemsize}"
        lines += [f"scf.for %i{k}_{axis} = %c0 to %c{dim} step %c1 {{" for axis, dim in enumerate(shape)]
        lines.append(f"%x{k} = tensor.extract %got#{k}[{', '.join(f'%i{k}_{a}' for a in range(len(shape)))}] : {kind}")
        lines.append(f"%y{k} = arith.bitcast %x{k} : {re.search(r'[if][0-9]+', kind)[0]} to {bits}")
        lines += [f"vector.print %y{k} : {bits}", "}" * len(shape)]
    return "\n".join([text, "func.func @main() {", *lines, "return\n}"])


@pytest.mark.parametrize("name", CASES)
def test_mlir(tmp_path, name):
    optimiser, case = Path(tool("mlir-opt-19", "mlir-opt")).resolve(), Case(tmp_path, name, CASES[name])
    lowered = run(optimiser, *LOWERING, input=mlir_main(case, Path(*case.emit("mlir")).read_text()))
    library = next(optimiser.parents[1].glob("lib/libmlir_c_runner_utils.so*"))
    runner = next(optimiser.parent.glob("mlir*-runner"))
    printed = iter(run(runner, "--entry-point-result=void", f"--shared-libs={library}", input=lowered).split())
    got = {}
    for param in case.outputs:
        like = case.values[param]
        got[param] = np.array([int(next(printed)) for _ in range(like.size)], f"i{like.itemsize}").view(like.dtype)
    case.assert_right(got)


def test_mlir_has_the_structure(tmp_path):
    text = Path(*Case(tmp_path, "conv_stride2", CASES["conv_stride2"]).emit("mlir")).read_text()
    assert "(d0, d1 * 2 + d4, d2 * 2 + d5, d6)" in text
    assert (text.count("linalg.generic"), text.count('"reduction"'), text.count("tensor.extract ")) == (1, 3, 0)


@pytest.mark.parametrize("device", ["cpu", "cuda"])
@pytest.mark.parametrize("name", CASES)
def test_triton(tmp_path, name, device):
    """Triton chooses between its interpreter and its compiler when it is imported."""
    if device == "cuda":
        need("cuda")
    mode = os.environ.setdefault("TRITON_INTERPRET", str(int(device == "cpu" and "triton" not in sys.modules)))
    if (mode == "1") != (device == "cpu"):
        pytest.skip("Triton is in its other mode; choose these tests with -k")
    if device == "cpu" and name == "library":
        pytest.skip("Triton's interpreter has no libdevice")
    torch, _, case = pytest.importorskip("torch"), pytest.importorskip("triton"), Case(tmp_path, name, CASES[name])
    values = {p: v.item() if case.is_scalar(p) else torch.tensor(v, device=device) for p, v in case.values.items()}
    runpy.run_path(*case.emit("triton"))[f"{name}_launch"](*values.values())
    case.assert_right({param: values[param].cpu().numpy() for param in case.outputs})


@pytest.mark.parametrize("form", ["llvm", "mlir", "triton"])
@pytest.mark.parametrize(
    ("name", "words", "cause"),
    [
        ("cumsum", defines(T="f32", N=100), "a scan"),
        ("metropolis", defines(CHAINS=4, STEPS=100), "a fold"),
        ("histogram", defines(N=9, M=4), "a scatter"),
        ("spmv", defines(T="f32", M1=5, NZ=9, N=4), "a gather"),
        ("floats", ["--dynamic", "N"], "a dynamic size"),
        ("floats", defines(N=0), "an empty array"),
    ],
)
def test_the_rest_is_refused_by_name(form, name, words, cause):
    assert f"{name} has {cause}" in weft("emit", file_of(name), name, "--to", form, *words, status=2).stderr
