"""Ctrl-C and SIGTERM end a command in each phase, and it leaves no process and no temporary file.

Each phase would last for minutes, so the time limits only tell an end from none.
"""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from conftest import BUILD, WEFT, needs_library, sabotage, schedule_of, written

DOUBLE = "kernel k(X: f32[N]) -> (Y: f32[N]) { Y[i] = 2 * X[i] }"
LIMIT_SECONDS = 60
PYTHON = f"""
import numpy, sys, weft
try:
    getattr(weft.kernel({DOUBLE!r}), sys.argv[1])(numpy.ones(1000, "f4"))
except KeyboardInterrupt:
    print("interrupted")
"""


def wait_until(condition):
    end = time.monotonic() + LIMIT_SECONDS
    while not condition():
        assert time.monotonic() < end
        time.sleep(0.01)


def processes_with(word):
    found = []
    for environment in Path("/proc").glob("[0-9]*/environ"):
        try:
            found += [environment.parent.name] * (word.encode() in environment.read_bytes())
        except OSError:
            continue
    return found


def interrupt(tmp_path, command, number):
    """Signals the command alone, once the file `reached` is there. Returns its exit status and its output."""
    folder = tmp_path / "temporary"
    folder.mkdir()
    environment = os.environ | {"TMPDIR": str(folder), "PYTHONPATH": str(BUILD / "python")}
    with subprocess.Popen(
        [*map(str, command)],
        env=environment,
        stdout=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            wait_until((tmp_path / "reached").exists)
            process.send_signal(number)
            output, _ = process.communicate(timeout=LIMIT_SECONDS)
        finally:
            process.kill()
    wait_until(lambda: not processes_with(f"TMPDIR={folder}"))
    assert not list(folder.iterdir())
    return process.returncode, output


def stall(monkeypatch, tmp_path, phase, **chosen):
    hang = f'extern int creat(const char *, int); creat("{tmp_path}/reached", 0600); for (;;) __asm__("")'
    sabotage(
        monkeypatch, tmp_path, **chosen, **({"stall": tmp_path / "reached"} if phase == "compiler" else {"spoil": hang})
    )


@pytest.mark.parametrize("phase", ["compiler", "kernel"])
@pytest.mark.parametrize(
    ("words", "number"), [(["run", "--random"], signal.SIGINT), (["bench"], signal.SIGTERM), (["tune"], signal.SIGTERM)]
)
def test_a_command_dies_of_the_signal(tmp_path, monkeypatch, words, number, phase):
    stall(monkeypatch, tmp_path, phase)
    assert interrupt(tmp_path, [WEFT, *words, *written(tmp_path, DOUBLE, N=1000)], number) == (-number, "")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_the_tuner_keeps_its_best(tmp_path, monkeypatch, number):
    options = written(tmp_path, DOUBLE, N=1000)
    default = schedule_of(*options)
    stall(monkeypatch, tmp_path, "kernel", keep=default)
    status, report = interrupt(tmp_path, [WEFT, "tune", *options, "--budget", 600, "-o", tmp_path / "best"], number)
    assert status == 0
    assert "; interrupted" in report
    assert (tmp_path / "best").read_text() == default


def test_the_children_of_a_killed_tuner_clean_up(tmp_path, monkeypatch):
    stall(monkeypatch, tmp_path, "compiler")
    assert interrupt(tmp_path, [WEFT, "tune", *written(tmp_path, DOUBLE, N=1000)], signal.SIGKILL)[0] == -signal.SIGKILL


@needs_library
@pytest.mark.parametrize("phase", ["compiler", "kernel"])
@pytest.mark.parametrize("method", ["check", "tune"])
def test_python_raises_keyboard_interrupt(tmp_path, monkeypatch, method, phase):
    stall(monkeypatch, tmp_path, phase)
    assert interrupt(tmp_path, [sys.executable, "-c", PYTHON, method], signal.SIGINT) == (0, "interrupted\n")


@needs_library
@pytest.mark.parametrize("interpret", [False, True])
def test_python_leaves_a_loop(tmp_path, interpret):
    script = f"""
import numpy, threading, weft
k = weft.kernel("kernel k(X: f32[N]) -> (X) {{ while X[0] >= 0 {{ X[i] = X[i] + 1 }} }}", interpret={interpret})
k(-numpy.ones(1000, "f4"))
try:
    threading.Timer(0.5, open, ["{tmp_path}/reached", "w"]).start()
    k(numpy.ones(1000, "f4"))
except KeyboardInterrupt:
    print("interrupted")
"""
    assert interrupt(tmp_path, [sys.executable, "-c", script], signal.SIGINT) == (0, "interrupted\n")
