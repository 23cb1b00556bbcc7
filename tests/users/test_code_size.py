"""A kernel of a few lines gives the backend's compiler a small amount of code."""

import re

import numpy as np
import pytest
from conftest import defines, outputs_of, weft


def emitted(tmp_path, source, *words):
    (tmp_path / "k.weft").write_text(source)
    return weft("emit", tmp_path / "k.weft", "--to", "c", "--arch", "avx2", *words).stdout


def unrolled_lines(text):
    """The lines of the kernel's functions, each as often as the pragmas around it repeat it."""
    total, copies, pending = 0, [1], 1
    for line in text[text.index("weft_work_of_") :].splitlines():
        if pragma := re.search(r"#pragma GCC unroll (\d+)", line):
            pending = int(pragma[1])
            continue
        if line.lstrip().startswith("}"):
            copies.pop()
        total += copies[-1]
        if line.endswith("{"):
            limit = re.search(r"for .* < (\d+);", line)
            copies.append(copies[-1] * (min(pending, int(limit[1])) if limit else pending))
            pending = 1
    return total


LINKS = {
    "t[t[i]]": lambda t, i: t[t],
    "(t[i] + t[(3 * i + 1) % N]) % N": lambda t, i: (t + t[(3 * i + 1) % t.size]) % t.size,
    "min(t[i], t[(i * i + 1) % N])": lambda t, i: np.minimum(t, t[(i * i + 1) % t.size]),
}


def chain_of(link, count):
    lets = "".join(f"let t{k + 1}[i] = {link.replace('t[', f't{k}[')}\n" for k in range(count))
    return f"kernel k(t0: i32[N]) -> (Y: i32[N]) {{\n{lets}Y[i] = t{count}[i] }}"


@pytest.mark.parametrize("link", LINKS)
def test_a_chain_of_lets_grows_linearly(tmp_path, link):
    short, long = (len(emitted(tmp_path, chain_of(link, count), "-DN=1000")) for count in (12, 24))
    assert long < 3 * short
    want = first = np.maximum(np.arange(1000, dtype=np.int32) - 1, 0)
    for _ in range(8):
        want = LINKS[link](want, np.arange(1000))
    np.testing.assert_array_equal(outputs_of("cpu", tmp_path, chain_of(link, 8), t0=first)["Y"], want)


NESTED = "kernel k(A: i8[I,K,7], B: i8[7,K,J]) -> (Y: i32[I,J]) { Y[i,j] = sum[k,l](A[i,k,l] * B[l,k,j]) }"


@pytest.mark.parametrize("fields", [None, "tile=8,32 vector=1,8 unroll=16 tile_k=64 peel=on"])
def test_unrolling_stops_before_the_code_is_huge(tmp_path, fields):
    (tmp_path / "k.schedule").write_text(f"weft-schedule 2\nstage {fields}")
    words = ["--dynamic", "J,K", *(["--schedule", tmp_path / "k.schedule"] if fields else [])]
    assert unrolled_lines(emitted(tmp_path, NESTED, *defines(I=255), *words)) < 3000
    a, b = (np.random.default_rng(0).integers(-128, 128, shape, np.int8) for shape in ((255, 17, 7), (7, 17, 69)))
    want = np.einsum("ikl,lkj->ij", a.astype(int), b)
    np.testing.assert_array_equal(outputs_of("cpu", tmp_path, NESTED, *words, A=a, B=b)["Y"], want)


def test_a_function_that_stands_often_is_called(tmp_path):
    source = """kernel k(X: f32[H,W] clamp) -> (Y: f32[H,W]) {
      Y[y,x] = sum[r in -2..3, s in -2..3](sin(X[y+r,x+s] - X[y,x]))
    }"""
    assert re.search(r"noinline.* weft_sin_f32x", emitted(tmp_path, source, *defines(H=30, W=50)))
    x = np.random.default_rng(0).standard_normal((30, 50), np.float32)
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(x, 2, "edge"), (5, 5))
    want = np.sin(windows - x[..., None, None]).sum((2, 3))
    np.testing.assert_allclose(outputs_of("cpu", tmp_path, source, X=x)["Y"], want, atol=1e-5)


@pytest.mark.parametrize("width", [8, 16])
def test_a_row_that_fills_a_vector_is_not_written_out(width):
    sizes = defines(T="f32", L=160, A=8, D=width, G=2, NB=10, N=10, P=16)
    kernel = ["examples/language_model/llama.weft", "rotate_and_cache", "--dynamic", "S"]
    assert unrolled_lines(weft("emit", *kernel, "--to", "c", "--arch", "avx2", *sizes).stdout) < 2000
