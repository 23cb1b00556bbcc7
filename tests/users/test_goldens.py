"""Generated source and error messages, against the files in golden/. WEFT_UPDATE_GOLDENS=1 rewrites those."""

import os
from pathlib import Path

import pytest
from conftest import defines, weft

GOLDEN = Path(__file__).with_name("golden")

SOURCES = {
    "vecadd.cu": ("linalg", "vecadd", "cuda", "sm_80", defines(T="f16", N=1000003)),
    "gemm_wgmma.cu": ("linalg", "gemm", "cuda", "sm_90a", defines(T="bf16", M=1024, N=1024, K=1024)),
    "softmax.cl": ("learning", "softmax", "opencl", "opencl", defines(T="f32", M=1000, N=512)),
    "jacobi.c": ("grids", "jacobi", "c", "avx2", defines(T="f64", H=500, W=500)),
}

WRONG_BODIES = [
    "Y[i] = x[i]",
    "Y[i] = X[i, i]",
    "Y[i] = X[i] +* 2",
    "Y[i] = (X[i]",
    "Y[i] = sqrt(X[i], 2)",
    "Y[i] = X[i + 1]",
    "Y[i] = X[0.5]",
    "Y[i] = Y[i]",
    "X[i] = 1",
    "let t = 1",
    "Y[i] = sum[k](X[i])",
    "Y[i] = total[k](X[k])",
    "Y[i] = X[i] << 1",
    "Y[i] = (1, 2)",
    "Y[i] = X[i] * SCALE",
]


def compare(name, text):
    if os.environ.get("WEFT_UPDATE_GOLDENS"):
        (GOLDEN / name).write_text(text)
    assert text == (GOLDEN / name).read_text()


@pytest.mark.parametrize("name", SOURCES)
def test_source(name):
    file, kernel, form, arch, bindings = SOURCES[name]
    compare(name, weft("emit", f"kernels/{file}.weft", kernel, "--to", form, "--arch", arch, *bindings).stdout)


def test_errors(tmp_path):
    messages = []
    for body in WRONG_BODIES:
        (tmp_path / "k.weft").write_text(f"kernel k(X: f32[N]) -> (Y: f32[N]) {{\n  {body}\n}}\n")
        messages.append(weft("explain", "k.weft", "--arch", "avx2", "-D", "N=8", status=2, cwd=tmp_path).stderr)
    compare("errors.txt", "\n".join(messages))
