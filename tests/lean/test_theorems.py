"""What `weft emit --to lean` states, and that Weft finds a proof of it. Nothing here needs Lean."""

import re
import sys
from itertools import cycle
from pathlib import Path

import pytest
from plans import FAULTS, LIBRARY, emit_from_library, trials, with_fault

sys.path.insert(0, str(Path(__file__).parents[1] / "users"))
from conftest import ROOT, defines, weft

GEMM = [ROOT / "kernels" / "linalg.weft", "gemm", *defines(T="f16", M=200, N=136, K=256)]
# All that may be left out of the library's plans, besides what is left out of every plan's.
KNOWN_GAP = re.compile(
    r"no theorem covers (how often launch \d+ adds to each element of H|a single write of each|whether .* of dW)"
)


def theorems_of(text):
    return re.findall(r"^theorem (\S+)", text.partition("/-! # The plan")[2], re.MULTILINE)


def emit(tmp_path, source, *options):
    (tmp_path / "k.weft").write_text(source)
    return weft("emit", tmp_path / "k.weft", "--to", "lean", "--arch", "sm_80", *options)


def test_the_file_states_each_kind_of_theorem(tmp_path):
    assert weft("emit", *GEMM, "--to", "lean", "--arch", "sm_80", "-o", tmp_path).stderr == ""
    text = (tmp_path / "gemm.lean").read_text()
    names = theorems_of(text)
    assert text.startswith(f"/-\n{len(names)} theorems")
    kinds = [
        "load_A|use_A",
        "load_B|use_B",
        "store_C",
        "fits",
        "written_once",
        "all_written|regions_cover_all",
        "rewrite",
    ]
    assert [kind for kind in kinds if not re.search(rf"\.({kind})_\d", " ".join(names))] == []
    assert all(part in text for part in ("Trusted:", "Floats", "Barriers", "namespace Weft.Laws"))
    assert not re.search(r"\b(sorry|axiom|native_decide|unsafe|by without_certificate)\b", text)


def test_the_theorems_are_about_the_plan_that_is_emitted(tmp_path):
    (tmp_path / "given").write_text("weft-schedule 2\nstage unit=scalar tile=8,16 threads=8,16")
    texts = []
    for options in ([], ["--schedule", tmp_path / "given"]):
        weft("emit", *GEMM, "--to", "cuda", "--arch", "sm_80", *options, "-o", tmp_path)
        texts.append(weft("emit", *GEMM, "--to", "lean", "--arch", "sm_80", *options).stdout)
        assert (tmp_path / "gemm.schedule").read_text() in texts[-1]
    assert theorems_of(texts[0]) != theorems_of(texts[1])
    assert "thread ∈ [0, 128)" in texts[1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([*defines(T="f32"), "--dynamic", "N", "--arch", "avx2"], "N is dynamic: give it a value"),
        ([*defines(T="f32", N=8), "--target", "ref"], "has no source for a device"),
        ([*defines(T="f32", N=8), "--target", "cpu", "--arch", "sm_80"], "is not one for the target cpu"),
    ],
)
def test_what_has_no_fixed_plan_is_refused(options, message):
    assert message in weft("emit", GEMM[0], "vecadd", "--to", "lean", *options, status=2).stderr


def test_a_scatter_has_its_bounds_proved_and_its_count_left_out(tmp_path):
    done = emit(tmp_path, "kernel k(at: i32[9]) -> (H: i32[4]) {\n  H[b] = 0\n  H[at[n]] += 1\n}")
    gap = "how often launch 2 adds to each element of H"
    assert done.stderr == f"weft: note: no theorem covers {gap}\n"
    assert f"- {gap}" in done.stdout
    assert "launch2.add_H_1" in theorems_of(done.stdout)


def test_the_library_is_proved(tmp_path):
    for name, arch in zip(LIBRARY, cycle(["sm_90a", "avx512"])):
        _, notes = emit_from_library(name, arch, tmp_path)
        assert [note for note in notes.splitlines() if not KNOWN_GAP.search(note)] == [], name


@pytest.mark.parametrize(
    ("arch", "family", "seeds"),
    [("opencl", "indices", range(100, 110)), ("neon", "made", range(1, 4)), ("gfx90a", "mixed", range(1, 3))],
)
def test_random_programs_are_proved(arch, family, seeds):
    reports = trials(arch, family, seeds, "schedule=default")
    assert [report for report in reports if report["uncertified"] or not report["theorems"]] == []


def test_the_plans_for_faults_are_proved_without_them():
    for arch, plan in sorted({(arch, tuple(plan)) for _, arch, plan, _ in FAULTS}):
        assert with_fault(None, arch, plan)["uncertified"] == []


@pytest.mark.parametrize(("fault", "arch", "plan", "theorem"), FAULTS, ids=[row[0] for row in FAULTS])
def test_a_planted_fault_has_no_proof(fault, arch, plan, theorem):
    assert re.search(theorem, " ".join(with_fault(fault, arch, plan)["uncertified"]))
