"""Hardware, as its users meet it. Each small simulation also runs frames back to back and under random stalls, and its
test bench checks the protocol, the latency and the rate. WEFT_VERILOG_SEEDS=100..900 tries other random programs."""

import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from programs import program

sys.path.insert(0, str(Path(__file__).parents[1] / "users"))
from conftest import ROOT, WEFT, defines, outputs_of, run, tool, weft

KERNELS = Path(__file__).with_name("kernels.weft")
DESIGNS = ROOT / "bench" / "hardware" / "designs.weft"
CASES = [
    pytest.param([KERNELS, name, *(f"-D{size}" for size in sizes.split()), "--lanes", lanes], id=f"{name}-{lanes}")
    for sizes, all_lanes, name in re.findall(r"^# (.*) lanes=(.*)\nkernel (\w+)", KERNELS.read_text(), re.MULTILINE)
    for lanes in all_lanes.split(",")
]
SEEDS = range(*map(int, os.environ.get("WEFT_VERILOG_SEEDS", "0..24").split("..")))
SCALE = int(os.environ.get("WEFT_VERILOG_SCALE", "1"))  # Of the number of awkward values.


@pytest.fixture
def icarus():
    tool("iverilog")
    return os.environ | {"WEFT_SIMULATOR": "iverilog"}


def check(*options, env):
    assert "passed" in weft("run", *options, "--target", "verilog", "--random", "--check", env=env).stdout


def assert_as_interpreted(tmp_path, source, *options, env, **inputs):
    """To the bit, but for the sign and the payload of a NaN."""
    simulated = outputs_of("verilog", tmp_path, source, *options, env=env, **inputs)
    for name, expected in outputs_of("ref", tmp_path, source, env=env, **inputs).items():
        found = simulated[name]
        if expected.dtype == np.float32:
            found, expected = (np.where(np.isnan(x), np.float32("nan"), x).view(np.uint32) for x in (found, expected))
        wrong = np.flatnonzero(found != expected)
        assert not wrong.size, (name, [x.flat[wrong[0]] for x in (*inputs.values(), found, expected)])


@pytest.mark.parametrize("options", CASES)
def test_each_construct(options, icarus):
    check(*options, env=icarus)


@pytest.mark.parametrize(
    ("file", "kernel", "sizes"),
    [
        ("kernels/grids.weft", "jacobi", "T=f32 H=5 W=17"),
        ("kernels/grids.weft", "heat3d", "T=f32 D=3 H=4 W=5"),
        ("kernels/grids.weft", "contrast", "H=3 W=5"),
        ("kernels/linalg.weft", "gemv", "T=f32 M=3 K=20"),
        ("kernels/linalg.weft", "matmul", "T=i32 L1=2 L2=3 R1=7"),
        ("kernels/learning.weft", "nearest", "T=i16 N=9 K=3 D=5"),
        ("bench/others.weft", "box_blur", "T=f32 H=4 W=7"),
        ("bench/others.weft", "cube", "T=i16 D=4 H=4 W=6"),
        ("bench/hardware/designs.weft", "flow", "H=6 W=20"),
    ],
)
def test_the_library(file, kernel, sizes, icarus):
    check(file, kernel, *(f"-D{size}" for size in sizes.split()), env=icarus)


@pytest.mark.parametrize("seed", SEEDS)
def test_random_programs(seed, tmp_path, icarus):
    source, lanes = program(seed)
    (tmp_path / "k.weft").write_text(source)
    names = re.findall(r"[AYZ]", source.split("->")[1].split("{")[0])
    for target, options in (("verilog", ["--lanes", lanes]), ("ref", [])):
        outputs = [f"-o{name}={tmp_path}/{name}_{target}.npy" for name in names]
        weft("run", tmp_path / "k.weft", "--target", target, *options, "--random", *outputs, env=icarus)
    for name in names:
        assert np.array_equal(*(np.load(tmp_path / f"{name}_{target}.npy") for target in ("verilog", "ref"))), source


def awkward_floats(count):
    """Pairs: all of some special values, then few-digit ones, which tie, with exponents that meet at the limits."""
    rng = np.random.default_rng(0)
    special = np.array([0, 1, 0x7FFFFF, 0x800000, 0x3F000000, 0x3F800000, 0x3FC00000, 0x4B000001, 0x4F000000])
    special = np.append(special, [0x5F000000, 0x7F7FFFFF, 0x7F800000, 0x7F800001, 0x7FC00000])
    special = np.append(special, special | 1 << 31)
    first = rng.choice([0, 1, 2, 24, 63, 64, 103, 126, 127, 134, 149, 150, 158, 190, 253, 254], count)
    second = np.choose(rng.integers(0, 5, count), [first, 127 - first, 381 - first, first + 127, first - 127])
    second += rng.choice([0, 0, 0, 1, -1, 2, -23, -24, -25, -26, 23, 24], count)
    pair = []
    for exponent, corners in zip((first, second), np.meshgrid(special, special), strict=True):
        fraction = (
            rng.integers(0, 1 << 23, count) >> rng.choice([0, 0, 12, 20, 22], count) << rng.choice([0, 11], count)
        )
        fraction = (fraction << rng.choice([0, 0, 9], count) ^ rng.choice([0, 0, -1], count)) & 0x7FFFFF
        bits = rng.integers(0, 2, count) << 31 | np.clip(exponent, 0, 254) << 23 | fraction
        pair.append(np.append(corners, bits).astype(np.uint32).view(np.float32))
    return pair


def pointwise(inputs, **outputs):
    declared = ", ".join(f"{name}: {value.split('=')[0].strip()}[N]" for name, value in outputs.items())
    body = "\n".join(f"{name}[i] = {value.split('=', 1)[1]}" for name, value in outputs.items())
    return f"kernel k({inputs}) -> ({declared}) {{\n{body}\n}}"


def test_floats_are_rounded_exactly(tmp_path):
    a, b = awkward_floats(4000 * SCALE)
    tool("iverilog", "verilator")
    arithmetic = {f"op{k}": f"f32 = A[i] {symbol} B[i]" for k, symbol in enumerate("+-*/")}
    comparisons = {f"is{k}": f"bool = A[i] {symbol} B[i]" for k, symbol in enumerate(["<", "<=", "==", "!=", ">"])}
    rounded = {f"r{name}": f"f32 = {name}(A[i])" for name in ["floor", "ceil", "round", "abs", "trunc", "sign"]}
    converted = {f"to{name}": f"{name} = A[i]" for name in ["i8", "u8", "i32", "u32", "i64", "u64", "bool"]}
    extremes = {f"e{name}": f"f32 = {name}(A[i], B[i]) + 0" for name in ["min", "max"]}
    source = pointwise("A: f32[N], B: f32[N]", **arithmetic, **comparisons, **rounded, **converted, **extremes)
    assert_as_interpreted(tmp_path, source, env=os.environ, A=a, B=b)


@pytest.mark.parametrize("name", ["i8", "i32", "u32", "i64", "u64"])
def test_integers_at_their_limits(name, tmp_path):
    tool("iverilog", "verilator")
    dtype, rng = np.dtype(f"{name[0]}{int(name[1:]) // 8}"), np.random.default_rng(0)
    bits = 8 * dtype.itemsize
    special = [0, 1, 2, -1, -2, 9, bits - 1, bits, 2 ** (bits - 1), 2 ** (bits - 1) - 1]
    special += [2 ** (bits - 2) + 2 ** max(bits - 26, 0) * odd + more for odd in (1, 3) for more in (0, 1)]
    corners = np.meshgrid(*[np.array([value % 2**64 for value in special], np.uint64)] * 2)
    noise = rng.integers(0, 2**64, (2, 40 * SCALE), np.uint64) >> rng.integers(0, 64, (2, 40 * SCALE), np.uint64)
    a, b = (np.append(corners[k], noise[k]).astype(dtype) for k in range(2))
    terms = [f"A[i] {symbol} B[i]" for symbol in ["+", "-", "*", "/", "%", "<<", ">>", "<", "<="]]
    terms += ["A[i] / 9", "A[i] % -7", "A[i] / 8", "A[i] * 1000003", "abs(A[i])", "~A[i]", "popcount(A[i])"]
    terms += ["pow(A[i], 5)", "min(A[i], -3)", "bitcast(u32, f32(A[i]))"]
    source = pointwise(f"A: {name}[N], B: {name}[N]", **{f"y{k}": f"i64 = {term}" for k, term in enumerate(terms)})
    assert_as_interpreted(tmp_path, source, env=os.environ, A=a, B=b)


def test_searches_take_the_first_nan_or_the_first_of_equals(tmp_path, icarus):
    values = np.array([0.0, -0.0, 1, -1, np.inf, -np.inf, np.nan], np.float32)
    x = np.random.default_rng(0).choice(values, (60, 5), p=[0.3, 0.3, 0.05, 0.05, 0.1, 0.15, 0.05])
    source = "kernel k(X: f32[M,N]) -> (A: i64[M], B: i64[M]) {\nA[i] = argmax[j](X[i,j])\nB[i] = argmin[j](X[i,j])\n}"
    assert_as_interpreted(tmp_path, source, "--lanes", 2, env=icarus, X=x)


@pytest.mark.parametrize(("shape", "axis"), [((2, 9001), 1), ((9001, 1), 0), ((2500, 8), 0)])
def test_long_float_sums_are_added_in_blocks(shape, axis, tmp_path, icarus):
    x = np.full(shape, 0.1, np.float32)
    x[-1, -1] = 3
    kept, summed = ("i", "j") if axis else ("j", "i")
    source = f"kernel k(X: f32[I,J]) -> (Y: f32[{kept.upper()}]) {{ Y[{kept}] = sum[{summed}](X[i,j]) }}"
    found = outputs_of("verilog", tmp_path, source, env=icarus, X=x)["Y"]
    np.testing.assert_allclose(found, x.astype(np.float64).sum(axis), rtol=4e-6)


def emit(tmp_path, *options):
    return [Path(line) for line in weft("emit", *options, "--to", "verilog", "-o", tmp_path).stdout.splitlines()]


def run_bench(tmp_path, files):
    run(tool("iverilog"), "-o", tmp_path / "bench", *files)
    return subprocess.run(["vvp", "-n", "bench"], cwd=tmp_path, capture_output=True, text=True, check=False)


@pytest.mark.parametrize("options", CASES[1::5])
def test_designs_lint_clean(options, tmp_path):
    run(tool("verilator"), "--lint-only", "-Wall", emit(tmp_path, *options)[0])


@pytest.mark.parametrize("name", ["module", "logic", "weft_input", "advance"])
def test_names_that_verilog_or_the_design_uses(name, tmp_path):
    (tmp_path / "k.weft").write_text(f"""
    kernel {name}(wire: u8[N] zero, reset: u8, aclk: f32[N], wire_held: u8[N]) -> (reg: f32[N], aclk) {{
      let timer0[begin] = wire[begin-1] + reset + wire_held[begin]
      reg[end] = timer0[end] * aclk[end]
      aclk[always] = -aclk[always]
    }}""")
    files = emit(tmp_path, tmp_path / "k.weft", "-DN=9")
    assert [file.name for file in files] == [f"{name}.v", f"{name}_tb.v"]
    assert "PASSED" in run_bench(tmp_path, files).stdout


@pytest.mark.parametrize(
    ("right", "wrong", "complaint"),
    [
        ("blocked ? spare : beat", "beat", "FAILED"),
        ("if (is_free) tdata", "tdata", "changed before it was taken"),
        ("(X_full || !X_due)", "1'b1", "FAILED"),
        ("tready = !full || take", "tready = !full", "hangs"),
        ("else if (tready) full <= tvalid", "else if (tready) full <= tvalid && !(take && &held[2:0])", "FAILED"),
        ("(aclk, reset, advance,", "(aclk, reset, 1'b1,", "depend on stalls"),
    ],
)
def test_the_bench_finds_planted_faults(right, wrong, complaint, tmp_path):
    design, bench = emit(tmp_path, DESIGNS, "blur", *defines(H=6, W=24))
    assert right in design.read_text()
    design.write_text(design.read_text().replace(right, wrong))
    done = run_bench(tmp_path, [design, bench])
    assert done.returncode and complaint in done.stdout, done.stdout


@pytest.mark.parametrize(("kernel", "sizes"), [("flow", {"H": 5, "W": 40}), ("product", {"M": 12, "N": 9, "K": 20})])
def test_a_reset_of_one_clock_in_the_middle_of_a_frame(kernel, sizes, tmp_path):
    design, bench = emit(tmp_path, DESIGNS, kernel, *defines(**sizes))
    assert "reset <= 1'b0;" in bench.read_text()
    bench.write_text(bench.read_text().replace("reset <= 1'b0;", "reset <= $time == 2 * 141 + 1;"))
    assert "PASSED" in run_bench(tmp_path, [design, bench]).stdout


def test_a_blur_takes_one_block_ram_and_few_luts(tmp_path):
    design = emit(tmp_path, DESIGNS, "blur", *defines(H=1024, W=1024))[0]
    script = f"read_verilog {design.name}; synth_xilinx -family xcup -flatten -top blur; tee -o cells stat"
    run(tool("yosys"), "-q", "-p", script, cwd=tmp_path)
    lines = [line.split() for line in (tmp_path / "cells").read_text().splitlines()]
    cells = {max(words, key=str.isidentifier): min(words, key=str.isidentifier) for words in lines if len(words) == 2}
    assert {name: count for name, count in cells.items() if name.startswith(("RAM", "DSP"))} == {"RAMB18E2": "1"}
    assert 0 < sum(int(count) for name, count in cells.items() if name.startswith(("LUT", "INV", "SRL"))) <= 2 * 79


def test_verilator_simulates_too():
    tool("verilator")
    check(DESIGNS, "box", *defines(H=9, W=33), "--lanes", 2, env=os.environ | {"WEFT_SIMULATOR": "verilator"})


def test_without_a_simulator():
    options = [DESIGNS, "blur", *defines(H=4, W=4), "--target", "verilog"]
    env = os.environ | {"PATH": "/nowhere"}
    assert "install Icarus Verilog" in weft("run", *options, "--random", status=1, env=env).stderr
    assert "latency" in weft("explain", *options, env=env).stdout
    assert "--lanes is only for verilog" in weft("explain", *options[:-2], "--lanes", 2, status=2).stderr


def test_ctrl_c_ends_the_simulator_and_leaves_nothing(tmp_path, icarus):
    folder = tmp_path / "with space; é"
    folder.mkdir()
    words = [WEFT, "run", DESIGNS, "flow", *defines(H=1080, W=1920), "--target", "verilog", "--random"]
    child = subprocess.Popen(words, env=icarus | {"TMPDIR": str(folder)})
    while not list(folder.glob("*/xx_out.hex")):
        assert child.poll() is None
        time.sleep(0.02)
    simulators = Path(f"/proc/{child.pid}/task/{child.pid}/children").read_text().split()
    child.send_signal(signal.SIGINT)
    assert child.wait(timeout=20) == -signal.SIGINT
    assert simulators and not [pid for pid in simulators if Path("/proc", pid).exists()]
    assert not list(folder.iterdir())
