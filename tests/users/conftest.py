import os
import re
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("WEFT_BUILD", ROOT / "build"))
WEFT = BUILD / "bin" / "weft"
STAND_IN = BUILD / "tests" / "stand_in"
TARGETS = ["ref", "cpu", "opencl", "cuda"]
SHARED = Path(os.environ.get("WEFT_SHARED", ROOT.parent / "shared"))
needs_library = pytest.mark.skipif("ASAN_OPTIONS" in os.environ, reason="Python cannot load a sanitized library")


def stand_in(tmp_path, **settings):
    """The environment of a process that gets the drivers of tests/stand_in. `cuda="sm_90"` sets STAND_IN_CUDA."""
    return os.environ | {
        "LD_LIBRARY_PATH": str(STAND_IN / "drivers"),
        "WEFT_NVRTC": str(STAND_IN / "nvrtc" / "libnvrtc.so.13"),
        "WEFT_CACHE": str(tmp_path / "cache"),
        "TMPDIR": str(tmp_path),
        **{f"STAND_IN_{name.upper()}": str(value) for name, value in settings.items()},
    }


def weft(*words, status=0, cwd=ROOT, env=None):
    done = subprocess.run([WEFT, *map(str, words)], capture_output=True, text=True, cwd=cwd, env=env, check=False)
    assert done.returncode == status, done.stdout + done.stderr
    return done


def defines(**values):
    return [word for name, value in values.items() for word in ("-D", f"{name}={value}")]


@cache
def devices():
    return weft("devices").stdout.splitlines()


def need(target):
    line = next(line for line in devices() if line.split()[0] == target)
    if "none:" in line:
        assert target != "cuda" or not os.environ.get("WEFT_REQUIRE_GPU"), line
        pytest.skip(line)


def tool(*names):
    found = next(filter(None, map(shutil.which, names)), None)
    return found or pytest.skip(f"there is no {names[0]}")


def run(*words, **options):
    done = subprocess.run([*map(str, words)], capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, (done.stdout + done.stderr)[-4000:]
    return done.stdout


def run_on(target, tmp_path, file, kernel, output, *options, **inputs):
    need(target)
    for name, value in inputs.items():
        np.save(tmp_path / f"{name}.npy", value)
    given = [f"{name}={tmp_path / name}.npy" for name in inputs]
    weft("run", file, kernel, "--target", target, *options, *given, "-o", f"{output}={tmp_path / 'out.npy'}")
    return np.load(tmp_path / "out.npy")


def outputs_of(target, tmp_path, source, *options, wanted=None, status=0, env=None, **inputs):
    """Runs a kernel, from its text or its file. Gives its outputs by name, or its message if it is to fail."""
    if not env:
        need(target)
    if not source.endswith(".weft"):
        wanted = re.findall(r"(\w+):", re.search(r"-> \(([^{]*)", source)[1])
        (tmp_path / "k.weft").write_text(source)
        source = tmp_path / "k.weft"
    words = [word for name in wanted for word in ("-o", f"{name}={tmp_path}/out_{name}.npy")]
    for name, value in inputs.items():
        np.save(tmp_path / f"{name}.npy", value)
        words.append(f"{name}={tmp_path / name}.npy")
    done = weft("run", source, *options, "--target", target, *words, status=status, env=env)
    return done.stderr if status else {name: np.load(tmp_path / f"out_{name}.npy") for name in wanted}


def normal(*shape, dtype=np.float16):
    return np.random.default_rng(shape).standard_normal(shape).astype(dtype)


def scheduled(tmp_path, source, fields):
    (tmp_path / "k.weft").write_text(source)
    (tmp_path / "k.schedule").write_text(f"weft-schedule 2\nstage {fields}")
    return [tmp_path / "k.weft", "k", "Y", "--schedule", tmp_path / "k.schedule"]


def schedule_of(*options):
    """The text of the schedule that a command with these options would use."""
    return weft("explain", *options, "--no-roofline").stdout.partition("Schedule:\n")[2]


def sabotage(monkeypatch, tmp_path, **settings):
    """From now on CPU kernels are compiled by saboteur.py. `spoil="..."` sets SPOIL."""
    monkeypatch.setenv("WEFT_CC", f"{sys.executable} -IS {Path(__file__).with_name('saboteur.py')}")
    monkeypatch.setenv("WEFT_CACHE", str(tmp_path / "spoiled"))
    for name, value in settings.items():
        monkeypatch.setenv(name.upper(), str(value))


def written(tmp_path, source, *options, **sizes):
    """The options for a kernel on the CPU."""
    (tmp_path / "k.weft").write_text(source)
    return [tmp_path / "k.weft", "--target", "cpu", *options, *defines(**sizes)]
