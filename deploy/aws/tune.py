"""Tunes and times the kernels of job.json, on the rented machine. Usage: tune.py DESTINATION DEADLINE

DESTINATION is a folder in S3, and DEADLINE is in seconds since 1970. What a kernel leaves in results/ is uploaded at
once, and a kernel that fails does not stop the others.
"""

import json
import re
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any

SLACK_SECONDS = 600  # A step that outlasts the kernel's budget by this much is taken to hang.
UPLOAD_SECONDS = 60
TIMED_OUT = 124
NOT_VERIFIED = 3


class Failure(Exception):
    """Its text is the kernel's outcome."""


class Steps:
    """Runs the commands for one kernel, with its log, and each within its time."""

    def __init__(self, log: IO[str], seconds: float, deadline: float) -> None:
        self.log, self.seconds, self.deadline = log, seconds, deadline

    def run(self, step: str, *words: str) -> subprocess.CompletedProcess[bytes]:
        seconds = min(self.seconds, self.deadline - time.time())
        if seconds < 1:
            raise Failure(f"out of time before {step}")
        print(json.dumps(words), file=self.log, flush=True)
        # On SIGTERM, `weft tune` saves the best schedule so far.
        limited = ["timeout", "--verbose", "--kill-after=10", str(seconds), *words]
        done = subprocess.run(limited, stdout=subprocess.PIPE, stderr=self.log, check=False)
        print(done.stdout.decode(errors="replace"), end="", file=self.log, flush=True)
        if done.returncode == TIMED_OUT:
            raise Failure(f"out of time in {step}")
        if done.returncode not in (0, NOT_VERIFIED):
            raise Failure(f"{step} failed with status {done.returncode}")
        return done


def restore_name(name: str, key: str) -> str:
    """Gives one of the user's files its name back, for Weft's messages."""
    path = Path("named", key, Path(name).name)
    path.parent.mkdir(parents=True)
    return str(Path(key).rename(path))


def tune(kernel: dict[str, Any], paths: dict[str, str], stem: str, steps: Steps) -> str:
    words = [paths[kernel["file"]]]
    words += [kernel["kernel"]] if kernel["kernel"] else []
    words += [f"{name}={paths.get(value, value)}" for name, value in kernel["inputs"].items()]
    words += [f"-D{name}={value}" for name, value in kernel["defines"].items()]
    # With `auto`, a machine whose driver is broken would tune for its CPU.
    words += ["--target", "cuda", *kernel["options"]]
    steps.run("tune", "weft", "tune", *words, "--budget", str(kernel["budget_seconds"]), "-o", f"{stem}.schedule")
    timed = steps.run("bench", "weft", "bench", *words, "--schedule", f"{stem}.schedule", "--json")
    Path(f"{stem}.json").write_bytes(timed.stdout)
    return "not verified" if timed.returncode == NOT_VERIFIED else "tuned"


def file_names(names: Iterable[str]) -> Iterator[str]:
    """For each name, one that every file system can hold, and that differs from the others in more than case."""
    taken: set[str] = set()
    for name in names:
        plain = re.sub(r"^\W|[^\w.-]|^$", "_", name[:100], flags=re.ASCII)
        while plain.lower() in taken:
            plain += f"-{len(taken) + 1}"
        taken.add(plain.lower())
        yield plain


def upload(files: str, destination: str) -> None:
    """If this fails, the boot script's last upload tries again."""
    chosen = ["--recursive", "--exclude", "*", "--include", "summary.json", "--include", f"{files}.*"]
    copy = ["aws", "s3", "cp", "--only-show-errors", *chosen, "results", f"{destination}/"]
    subprocess.run(["timeout", str(UPLOAD_SECONDS), *copy], check=False)


def main(destination: str, deadline: float) -> int:
    job = json.loads(Path("job.json").read_bytes())
    paths = {name: restore_name(name, key) for name, key in job["files"].items()}
    summary = {
        name: {"outcome": "waiting", "files": f"kernels/{plain}"}
        for name, plain in zip(job["kernels"], file_names(job["kernels"]), strict=True)
    }
    Path("results/kernels").mkdir()
    for name, entry in summary.items():
        kernel, stem = job["kernels"][name], f"results/{entry['files']}"
        with Path(f"{stem}.log").open("w", encoding="utf-8") as log:
            steps = Steps(log, kernel["budget_seconds"] + SLACK_SECONDS, deadline)
            try:
                entry["outcome"] = tune(kernel, paths, stem, steps)
            except (Failure, OSError, ValueError) as failure:
                entry["outcome"] = str(failure)
        print(f"{json.dumps(name)}: {entry['outcome']}", flush=True)
        Path("results/summary.json").write_text(json.dumps(summary, indent=2) + "\n")
        if time.time() < deadline:
            upload(entry["files"], destination)
    return int(any(entry["outcome"] != "tuned" for entry in summary.values()))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1], float(sys.argv[2])))
