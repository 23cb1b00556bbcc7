"""The machine's loop over the kernels, with stubs for `weft` and `aws`."""

import json
import os
import sys
import time

from fresh_root import CHECKOUT, run

# The kernel's name says what happens.
WEFT = """#!/bin/sh
case "$1 $3" in
"tune hangs") exec sleep 600 ;;
"bench wrong") exit 1 ;;
"bench doubtful") echo {}; exit 3 ;;
bench*) echo {} ;;
esac
"""


def outcomes(tmp_path, names, seconds, status):
    for name, text in {"weft": WEFT, "aws": '#!/bin/sh\necho "$*" >>uploads\nexit 1'}.items():
        (tmp_path / name).write_text(text)
        (tmp_path / name).chmod(0o755)
    kernel = {"file": "k.weft", "inputs": {}, "defines": {}, "options": [], "budget_seconds": 1}
    job = {"kernels": {name: kernel | {"kernel": name} for name in names}, "files": {"k.weft": "stored"}}
    (tmp_path / "stored").touch()
    (tmp_path / "job.json").write_text(json.dumps(job))
    (tmp_path / "results").mkdir()
    script = [sys.executable, CHECKOUT / "deploy/aws/tune.py", "out", time.time() + seconds]
    run(*script, cwd=tmp_path, env={"PATH": f"{tmp_path}:{os.environ['PATH']}"}, status=status)
    return [entry["outcome"] for entry in json.loads((tmp_path / "results/summary.json").read_text()).values()]


def test_each_kernel_has_its_own_files_and_upload_though_uploads_fail(tmp_path):
    names = ["a", "A", "a-2", "", "é", "x" * 300]
    assert outcomes(tmp_path, names, 100, 0) == ["tuned"] * 6
    assert len({file.name.lower() for file in tmp_path.glob("results/kernels/*.json")}) == 6
    assert len((tmp_path / "uploads").read_text().splitlines()) == 6


def test_a_result_that_is_not_shown_to_be_right_says_so(tmp_path):
    names = ["wrong", "doubtful", "nul\0", "right"]
    wanted = ["bench failed with status 1", "not verified", "embedded null byte", "tuned"]
    assert outcomes(tmp_path, names, 100, 1) == wanted


def test_the_deadline_ends_the_work(tmp_path):
    assert outcomes(tmp_path, ["hangs", "late"], 6, 1) == ["out of time in tune", "out of time before tune"]
