"""Ranges for profilers, explain's resources, the roofline's picture, and edited PTX."""

import json
import math
import re
from xml.etree import ElementTree

import pytest
from conftest import BUILD, defines, need, weft

LINALG = "kernels/linalg.weft"
VECADD = (LINALG, "vecadd", *defines(T="f32", N=4096))
PROFILER = BUILD / "tests" / "profiling" / "libmock_profiler.so"


@pytest.fixture
def profiler(monkeypatch):
    if b"InitializeInjectionNvtx2" not in PROFILER.read_bytes():
        pytest.skip("NVTX's header is missing")
    monkeypatch.setenv("NVTX_INJECTION64_PATH", str(PROFILER))


@pytest.mark.usefixtures("profiler")
def test_a_launch_lies_in_a_range_named_after_its_kernel():
    assert weft("run", *VECADD, "--random", "--target", "cpu").stderr == "push vecadd\npop\n"


@pytest.mark.usefixtures("profiler")
def test_a_profiler_that_declines_is_not_called(monkeypatch):
    monkeypatch.setenv("MOCK_PROFILER_REFUSES", "1")
    assert weft("run", *VECADD, "--random", "--target", "cpu").stderr == ""


def test_a_missing_profiler_is_ignored(monkeypatch, tmp_path):
    monkeypatch.setenv("NVTX_INJECTION64_PATH", str(tmp_path / "absent.so"))
    assert "passed" in weft("run", *VECADD, "--random", "--check", "--target", "cpu").stdout


def test_explain_gives_each_launch_its_own_resources():
    text = weft("explain", LINALG, "dot", *defines(T="f32", N=1 << 24), "--arch", "sm_90a").stdout
    if "registers  unknown" in text and "WEFT_NVRTC" in text:
        pytest.skip("NVRTC is missing")
    planned = re.findall(r"launch \d of \d, (\w+) .*: (\d+) blocks? of (\d+) threads", text)
    found = re.findall(
        r"launch     (\w+)\nregisters  (\d+) .*\n.*\noccupancy  ([\d.]+)%: .* holds (\d+) .*\nwaves .*: (\d+) block",
        text,
    )
    assert len(found) == len(planned) > 1
    for (entry, blocks, threads), (name, registers, percent, resident, count) in zip(planned, found, strict=True):
        assert (name, count) == (entry, blocks)
        assert 0 < int(registers) * int(threads) * int(resident) <= 65536
        assert float(percent) == pytest.approx(100 * int(resident) * int(threads) / 2048, abs=0.06)
    assert "by memory if the device does more than 0.25 flops" in text


def test_explain_names_the_bound_on_a_device():
    assert "bound      by memory:" in weft("explain", LINALG, "transpose", *defines(T="f32", M=64, N=64)).stdout
    assert "bound      by compute:" in weft("explain", LINALG, "gemm", *defines(T="f32", M=8192, N=8192, K=8192)).stdout


def reader(picture, axis):
    """What a place on an axis stands for, going by its first and last labels."""
    labels = [label for label in picture if label.get("class") == axis]
    (start, low), *_, (end, high) = [(float(t.attrib[axis]), float(t.text.replace(",", ""))) for t in labels]
    return lambda place: low * math.pow(high / low, (float(place) - start) / (end - start))


def test_the_plot_shows_what_was_measured(tmp_path):
    path = tmp_path / "roofline.svg"
    found = json.loads(weft("bench", *VECADD, "--json", "--plot", path).stdout)
    picture = ElementTree.parse(path).getroot()
    shapes = {shape.get("id"): shape.attrib for shape in picture}
    intensity, gflops = reader(picture, "x"), reader(picture, "y")
    assert intensity(shapes["kernel"]["cx"]) == pytest.approx(1 / 12, rel=0.01)
    assert gflops(shapes["kernel"]["cy"]) == pytest.approx(found["gflops"], rel=0.01)
    foot, ridge, end = (point.split(",") for point in shapes["roof"]["points"].split())
    for x, y in (foot, ridge):
        assert gflops(y) / intensity(x) == pytest.approx(found["roofline"]["gbytes_per_s"], rel=0.02)
    assert gflops(end[1]) == pytest.approx(found["roofline"]["gflops"], rel=0.01)


def test_a_kernel_without_flops_is_plotted(tmp_path):
    path = tmp_path / "roofline.svg"
    weft("bench", LINALG, "transpose", *defines(T="f32", M=64, N=64), "--plot", path)
    assert "no flops" in "".join(ElementTree.parse(path).getroot().itertext())
    assert not re.search(r"\b(nan|inf)\b", path.read_text())


@pytest.mark.parametrize(
    ("size", "name", "words", "message"),
    [
        (64, "a.svg", ["--no-roofline"], "cannot go with --no-roofline"),
        (64, "a.svg", ["--target", "ref"], "cannot go with --target ref"),
        (64, "absent/a.svg", [], "absent"),
        (0, "a.svg", [], "nothing to plot"),
    ],
)
def test_a_plot_is_refused(tmp_path, size, name, words, message):
    done = weft("bench", LINALG, "vecadd", *defines(T="f32", N=size), "--plot", tmp_path / name, *words, status=2)
    assert message in done.stderr
    assert not list(tmp_path.iterdir())


def test_ptx_needs_a_file_and_cuda(tmp_path):
    words = ("run", *VECADD, "--random", "--ptx", tmp_path / "absent.ptx")
    assert "absent.ptx" in weft(*words, status=2).stderr
    assert "--ptx is for the target cuda" in weft(*words, "--target", "cpu", status=2).stderr


def run_edited(folder, kernel, edit, *words, status):
    need("cuda")
    path = folder / "edited.ptx"
    original = weft("emit", *kernel, "--to", "ptx").stdout
    edited, count = re.subn(*edit, original)
    assert count
    path.write_text(edited)
    return weft("run", *kernel, "--random", "--ptx", path, *words, status=status)


def test_a_right_edit_passes(tmp_path):
    edit = (r"add\.rn\.f32\s+(\S+), (\S+),", r"fma.rn.f32 \1, \2, 0f3F800000,")
    assert "check      passed" in run_edited(tmp_path, VECADD, edit, status=0).stdout


@pytest.mark.parametrize(
    "kernel",
    [
        (LINALG, "gemm_update", *defines(T="f16", M=512, N=512, K=512)),
        (LINALG, "dot", *defines(T="f64", N=1 << 20), "--dynamic", "N"),
        ("kernels/mcmc.weft", *defines(CHAINS=256, STEPS=4)),
    ],
)
def test_every_kind_of_argument_reaches_edited_ptx(tmp_path, kernel):
    assert "check      passed" in run_edited(tmp_path, kernel, (r"\bret;", "exit;"), status=0).stdout


@pytest.mark.parametrize("edit", [(r"add\.rn\.f32", "sub.rn.f32"), (r"st\.global.*;", "")])
def test_a_wrong_edit_fails_the_check(tmp_path, edit):
    assert "C[" in run_edited(tmp_path, VECADD, edit, "-o", tmp_path / "C.npy", status=1).stderr
    assert not (tmp_path / "C.npy").exists()


def test_an_output_of_zeros_must_still_be_written(tmp_path):
    program = tmp_path / "clear.weft"
    program.write_text("kernel clear(X: i32[256]) -> (Y: i32[256]) {\n    Y[i] = 0 * X[i]\n}\n")
    assert "Y[" in run_edited(tmp_path, (program,), (r"st\.global.*;", ""), status=1).stderr


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        ((r"add\.rn\.f32", "plus.f32"), r"line \d+"),
        (("vecadd_launch1", "renamed"), "has no `.entry vecadd_launch1`"),
        ((r"\n\)", ", .param .u64 extra)"), "has 4 parameters"),
    ],
)
def test_malformed_ptx_is_refused(tmp_path, edit, message):
    error = run_edited(tmp_path, VECADD, edit, status=2).stderr
    assert "edited.ptx" in error
    assert re.search(message, error)
