import os
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("WEFT_BUILD", ROOT / "build"))
WEFT = BUILD / "bin" / "weft"
SHARED = Path(os.environ.get("WEFT_SHARED", ROOT.parent / "shared"))


def weft(*words, status=0, cwd=ROOT):
    done = subprocess.run([WEFT, *map(str, words)], capture_output=True, text=True, cwd=cwd, check=False)
    assert done.returncode == status, done.stdout + done.stderr
    return done


def defines(**values):
    return [word for name, value in values.items() for word in ("-D", f"{name}={value}")]


def need(target):
    line = next(line for line in weft("devices").stdout.splitlines() if line.split()[0] == target)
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
