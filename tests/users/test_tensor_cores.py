"""Plans for the tensor cores, run on the CPU by the stand-in driver, which knows them from the PTX ISA."""

import re

import numpy as np
import pytest
from conftest import defines, outputs_of, stand_in, weft

# The subscripts of A and of B.
PLAIN, BOTH_ALONG_K, BOTH_TRANSPOSED = ("i,k", "k,j"), ("i,k", "j,k"), ("k,i", "j,k")
DTYPES = {"f16": np.float16, "bf16": np.float32, "f32": np.float32, "f64": np.float64, "i8": np.int8, "u8": np.uint8}
TILE = "tile=64,32 warps_m=2"
NIBBLE = "f16(((W[j,k/2] >> 4 * i32(k % 2) & 15) - 8) * s[j,k/64])"
ON_WGMMA = "unit=wgmma roles=producer stages=2 persistent=1"


@pytest.mark.parametrize(
    ("arch", "types", "subscripts", "k", "fields", "instruction"),
    [
        ("sm_75", "f16 f16", PLAIN, 72, f"{TILE} tile_k=32 stages=2", "m16n8k8 f32.f16.f16"),
        ("sm_75", "f16 f16", BOTH_TRANSPOSED, 37, "tile=32,64 warps_n=2 tile_k=16", "m16n8k8 f32.f16.f16"),
        ("sm_75", "i8 u8", BOTH_ALONG_K, 144, f"{TILE} tile_k=64 stages=2 stream_k=1", "m8n8k16 s32.s8.u8"),
        ("sm_80", "f64 f64", PLAIN, 43, f"{TILE} tile_k=8 stages=4 copy=cp.async", "m8n8k4 f64"),
        ("sm_80", "f64 f64", BOTH_TRANSPOSED, 40, "tile=16,32 warps_n=2 tile_k=16 persistent=1", "m8n8k4 f64"),
        (
            "sm_80",
            "bf16 bf16",
            PLAIN,
            136,
            "tile=32,32 warps_m=2 tile_k=32 stages=3 copy=cp.async persistent=1",
            "m16n8k16",
        ),
        ("sm_80", "f16 f16", PLAIN, 200, f"{TILE} tile_k=32 stages=3 copy=cp.async overlap=on stream_k=1", "m16n8k16"),
        ("sm_80", "f64 f64", PLAIN, 43, f"{TILE} tile_k=8 stages=3 copy=cp.async overlap=on split_k=2", "m8n8k4"),
        ("sm_90", "f32 f32", PLAIN, 100, f"{ON_WGMMA} decode=n tile=32,128 warps_m=2 tile_k=32", "m64n32k8"),
        ("sm_90", "f32 f32", BOTH_ALONG_K, 72, f"{ON_WGMMA} decode=m tile=128,16 tile_k=64", "m64n16k8"),
        ("sm_86", "f32 f32", PLAIN, 28, f"{TILE} tile_k=8 stages=2 copy=cp.async", "m16n8k8 f32.tf32"),
        ("sm_89", "u8 i8", BOTH_ALONG_K, 80, f"{TILE} tile_k=32 stages=3 copy=cp.async", "m16n8k32 s32.u8.s8"),
        ("sm_90", "f64 f64", BOTH_ALONG_K, 40, f"{TILE} tile_k=16 stages=3 copy=cp.async split_k=2", "m16n8k8 f64"),
    ],
)
def test_each_instruction_gives_the_exact_product(tmp_path, arch, types, subscripts, k, fields, instruction):
    sizes, generator, declared, inputs = {"i": 75, "j": 56, "k": k}, np.random.default_rng(k), [], {}
    for name, element, axes in zip("AB", types.split(), subscripts, strict=True):
        shape = [sizes[axis] for axis in axes.split(",")]
        declared.append(f"{name}: {element}{shape}")
        inputs[name] = generator.integers(-99, 99, shape).astype(DTYPES[element])
    source = f"kernel k({', '.join(declared)}) -> (Y: {'i32' if '8' in types else 'f64'}[75,56]) {{"
    source += " Y[i,j] = sum[k](A[{}] * B[{}]) }}".format(*subscripts)
    (tmp_path / "k.schedule").write_text(
        f"weft-schedule 2\nstage {fields if 'wgmma' in fields else 'unit=mma ' + fields}"
    )
    options, env = ["--schedule", tmp_path / "k.schedule", "--math", "tf32"], stand_in(tmp_path, cuda=arch)
    found = outputs_of("cuda", tmp_path, source, *options, env=env, **inputs)["Y"]
    exact = np.einsum(",".join(axes.replace(",", "") for axes in subscripts), *inputs.values(), dtype=np.float64)
    np.testing.assert_array_equal(found, exact)
    plan = weft("explain", tmp_path / "k.weft", *options, "--no-roofline", "--target", "cuda", env=env).stdout
    assert f"{'wgmma' if 'wgmma' in fields else 'mma.sync'} {instruction}" in plan


@pytest.mark.parametrize(
    ("arch", "element", "instruction"),
    [("sm_75", "f16", "m16n8k8"), ("sm_75", "bf16", ""), ("sm_80", "f64", "m8n8k4"), ("sm_86", "f64", "")],
)
def test_a_product_takes_the_tensor_cores_where_they_are_faster(arch, element, instruction):
    for m, n, k in [(4096, 4096, 4096), (1001, 999, 515), (16, 4096, 4096)]:
        sizes = defines(T=element, M=m, N=n, K=k)
        source = weft("emit", "kernels/linalg.weft", "gemm", "--to", "cuda", "--arch", arch, *sizes).stdout
        assert (f"mma.sync.aligned.{instruction}" in source) == bool(instruction)


@pytest.mark.parametrize(
    ("arch", "parameters", "term", "fields"),
    [
        ("sm_80", "W: u8[N,K/2], s: f16[N,K/64]", NIBBLE, "stages=3 copy=cp.async"),
        (
            "sm_86",
            "W: i32[K/8,N], s: f16[N,K/64]",
            "f16((W[k/8,j] >> 4 * i32(k % 8) & 15) * s[j,k/64])",
            "stages=2 copy=cp.async split_k=2",
        ),
        ("sm_75", "W: u8[N,K/2], s: f16[16]", "s[W[j,k/2] >> 4 * i32(k % 2) & 15]", "stages=2"),
        ("sm_90", "W: i8[N,K], s: f16[N]", "f16(W[j,k] * s[j])", "stages=3 copy=cp.async stream_k=1 overlap=on"),
        ("sm_90", "W: u8[N,K/2], s: f16[N,K/64]", NIBBLE, f"{ON_WGMMA} tile=32,64 warps_m=1"),
        ("sm_90", "W: u8[N,K/2], s: f16[N,K/64]", NIBBLE, f"{ON_WGMMA} tile=16,128 warps_m=2 tile_k=64 split_k=2"),
        (
            "sm_90",
            "W: i32[K/8,N], s: f16[K/64,N]",
            "f16((W[k/8,j] >> 4 * i32(k % 8) & 15) * s[k/64,j])",
            f"{ON_WGMMA} tile=32,64 warps_m=1",
        ),
        ("sm_90", "W: i8[N,K], s: f16[N]", "f16(W[j,k] * s[j])", f"{ON_WGMMA} tile=32,128 warps_m=1 stream_k=1"),
    ],
)
def test_weights_are_decoded_in_registers(tmp_path, arch, parameters, term, fields):
    sizes, generator, inputs = {"M": 20, "N": 72, "K": 320}, np.random.default_rng(1), {}
    parameters = f"X: f16[M,K], {parameters}"
    for name, element, dims in re.findall(r"(\w+): (\w+)\[(.*?)]", parameters):
        shape, dtype = eval(f"[{dims.replace('/', '//')}]", {}, sizes), (DTYPES | {"i32": np.int32})[element]
        inputs[name] = generator.integers(*((-4, 4) if element == "f16" else (-(2**31), 2**31)), shape).astype(dtype)
    source = f"kernel k({parameters}) -> (Y: f32[M,N]) {{ Y[i,j] = sum[k](X[i,k] * {term}) }}"
    fields = fields if "wgmma" in fields else f"unit=mma tile=32,64 warps_n=2 {fields}"
    fields += "" if "tile_k" in fields else " tile_k=128"
    (tmp_path / "s").write_text(f"weft-schedule 2\nstage decode=n {fields}")
    found = outputs_of(
        "cuda", tmp_path, source, "--schedule", tmp_path / "s", env=stand_in(tmp_path, cuda=arch), **inputs
    )
    np.testing.assert_array_equal(found["Y"], outputs_of("ref", tmp_path, source, **inputs)["Y"])


@pytest.mark.parametrize(("arch", "element"), [("sm_75", "f16"), ("sm_80", "bf16"), ("sm_120", "f16")])
def test_attention_is_one_launch_without_wgmma(arch, element):
    sizes = defines(T=element, B=64, S=4096, D=128)
    plan = weft("explain", "kernels/learning.weft", "attention", "--arch", arch, *sizes).stdout
    assert "a chain of 2 products on mma.sync" in plan
    assert "workspace  0 bytes" in plan
