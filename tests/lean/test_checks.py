"""Lean accepts the theorems of sound plans, and rejects those of faulty ones. WEFT_LEAN_SEEDS=100..400 tries other
random index expressions, and WEFT_LEAN_ARCHS=sm_80,neon the library on other architectures."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from plans import FAULTS, LIBRARY, emit_from_library, trials, with_fault

sys.path.insert(0, str(Path(__file__).parents[1] / "users"))
from conftest import tool, weft

SEEDS = range(*map(int, os.environ.get("WEFT_LEAN_SEEDS", "1..31").split("..")))
ARCHS = os.environ.get("WEFT_LEAN_ARCHS", "sm_90a,avx2").split(",")
PLAN = "/-! # The plan -/"
# Prints the axioms that the theorems above it rest on, and those of the imported file.
AXIOMS = """
open Lean in run_cmd do
  let env ← getEnv
  let imported := env.header.moduleData[(env.getModuleIdx? `Whole).get!.toNat]!.constNames.toList
  let mut found : NameSet := {}
  for name in imported ++ env.constants.map₂.toList.map (·.1) do
    for each in ← collectAxioms name do found := found.insert each
  logInfo (" ".intercalate (found.toList.map toString))
"""


class Lean:
    """Checks one file just as it was emitted. The others import the checker and the laws from it, which saves time."""

    def __init__(self, folder):
        self.command, self.folder = [tool("lean"), "--json", "--threads=1"], folder
        file, _ = emit_from_library("vecadd", "sm_80", folder)
        self.common = self.common_part(file.read_text())
        assert self.messages(file.rename(folder / "Whole.lean"), "-o", "Whole.olean") == []

    @staticmethod
    def common_part(text):
        return text[text.index("\nimport ") : text.index(PLAN)]

    def messages(self, file, *options):
        env = os.environ | {"LEAN_PATH": str(self.folder)}
        done = subprocess.run(
            [*self.command, *options, file], capture_output=True, text=True, cwd=self.folder, env=env, check=False
        )
        messages = [json.loads(line) for line in done.stdout.splitlines()]
        assert done.returncode == any(message["severity"] == "error" for message in messages), done.stderr
        return messages

    def check(self, text):
        """Gives each message, after the line that starts its theorem."""
        options = "".join(re.findall(r"^set_option .*\n", self.common, re.MULTILINE))
        text = f"import Whole\nimport Lean.Elab.Command\n{options}{text}"
        (self.folder / "Batch.lean").write_text(text)
        lines = text.splitlines()
        return [
            (next(line for line in lines[message["pos"]["line"] - 1 :: -1] if line[:1].isalpha()), message["data"])
            for message in self.messages(self.folder / "Batch.lean", "-DElab.async=false")
        ]

    def check_files(self, files, ending=""):
        texts = [file.read_text() for file in files]
        assert {self.common_part(text) for text in texts} == {self.common}
        assert all(PLAN in text and "axiom" not in text for text in texts)
        return self.check("".join(text.partition(PLAN)[2] for text in texts) + ending)


@pytest.fixture(scope="module")
def lean(tmp_path_factory):
    return Lean(tmp_path_factory.mktemp("lean"))


def theorems_in(file):
    """The text of each theorem about the plan, by its name."""
    found = re.findall(r"^(theorem (\S+) .*?\n)\n", file.read_text().partition(PLAN)[2], re.M | re.S)
    return {name: text for text, name in found}


@pytest.mark.parametrize("arch", ARCHS)
def test_the_library(arch, lean, tmp_path):
    assert lean.check_files([emit_from_library(name, arch, tmp_path)[0] for name in LIBRARY]) == []


def test_random_index_expressions(lean, tmp_path):
    reports = trials("sm_80", "indices", SEEDS, "schedule=default", f"folder={tmp_path}")
    assert lean.check_files([tmp_path / f"{report['name']}.lean" for report in reports]) == []


def test_no_axiom_is_used_but_those_of_leans_logic(lean, tmp_path):
    ((_, axioms),) = lean.check_files([emit_from_library("jacobi", "sm_80", tmp_path)[0]], AXIOMS)
    assert set(axioms.split()) == {"propext", "Classical.choice", "Quot.sound"}


def test_names_that_mean_something_to_lean(lean, tmp_path):
    (tmp_path / "k.weft").write_text(
        "kernel end(Type: f32[5,7] clamp, sorry: f32[7]) -> (theorem: f32[5,7]) {\n"
        "  theorem[Int,fun] = sum[then in 0..3](Type[Int-then,fun/2]) + sorry[fun]\n}"
    )
    weft("emit", tmp_path / "k.weft", "--to", "lean", "--arch", "avx2", "-o", tmp_path)
    assert lean.check_files([tmp_path / "end.lean"]) == []


def test_each_planted_fault_is_rejected(lean, tmp_path):
    false = {}
    for fault, arch, plan, kind in FAULTS:
        report = with_fault(fault, arch, plan, f"folder={tmp_path}")
        name = next(name for name in report["uncertified"] if re.search(kind, name))
        false[fault] = theorems_in(tmp_path / f"{report['name']}.lean")[name].replace(name, fault, 1)
    complaints = lean.check("open Weft\n" + "".join(false.values()))
    assert {line.split()[1] for line, text in complaints if "omega could not prove" in text} == set(false), complaints


def test_a_certificate_does_not_prove_a_bound_that_is_off_by_one(lean, tmp_path):
    """So it is Lean's kernel that decides, and not Weft's prover."""
    true = theorems_in(emit_from_library("vecadd", "sm_80", tmp_path)[0])["launch1.load_A_1"]
    before, _, after = true.rpartition("136")
    false = f"{before}135{after}".replace("launch1.load_A_1", "short")
    ((line, text),) = lean.check(f"open Weft\n{true}{false}")
    assert line.startswith("theorem short") and text.startswith("(kernel)")


def test_statements_mean_what_lean_would_make_of_them(lean, tmp_path):
    """`int%` is trusted. Lean's own reading of an `if` has another instance of Decidable, so those are left out."""
    file, _ = emit_from_library("transpose", "avx2", tmp_path)
    statements = [re.match(r"theorem \S+ : int%(\s+∀.*) :=\n  cert", text, re.S) for text in theorems_in(file).values()]
    plain = [match[1] for match in statements if match and not re.search(r"\bif\b|:= -?\d+;", match[1])]
    assert len(plain) > 20
    assert lean.check("open Weft\n" + "".join(f"example : (int% {text}) = ({text}) := rfl\n" for text in plain)) == []
