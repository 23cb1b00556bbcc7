"""Runs CTest, and then counts the cases inside its tests. Usage: run_tests.py BUILD_DIR [CTEST_OPTION]..."""

import re
import subprocess
import sys
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

CMOCKA_OUTCOMES = {"OK": "passed", "FAILED": "failed", "ERROR": "failed", "SKIPPED": "skipped"}
CMOCKA_CASE = re.compile(r"^\[ RUN +\] .*?\[ +(OK|FAILED|ERROR|SKIPPED) +\]", re.MULTILINE | re.DOTALL)
SUMMARY_LINE = re.compile(r"^=* ?\d+ (?:passed|failed|skipped).*", re.MULTILINE)
KEPT_OUTPUT_BYTES = 1 << 24


def count_cases(test: ElementTree.Element) -> Counter[str]:
    """A test that does not report cases, as cmocka does or in a closing line like pytest's, is one case."""
    output = test.findtext("system-out", "")
    cases = Counter(CMOCKA_OUTCOMES[word] for word in CMOCKA_CASE.findall(output))
    if not cases and (lines := SUMMARY_LINE.findall(output)):
        cases.update({word: int(count) for count, word in re.findall(r"(\d+) (passed|failed|skipped)", lines[-1])})
    skipped = test.find("skipped")
    if skipped is not None and skipped.get("message", "").startswith("SKIP_"):
        return cases or Counter(skipped=1)
    if test.get("status") != "run":  # A crash or a leak fails the test, though no case says so.
        cases["failed"] = max(cases["failed"], 1)
    return cases or Counter(passed=1)


def main(build: str, *options: str) -> int:
    report = Path(build).resolve() / "test-results.xml"
    report.unlink(missing_ok=True)
    command = ["ctest", "--test-dir", build, "--output-on-failure", "--no-tests=error", "--output-junit", str(report)]
    for outcome in ("passed", "failed"):
        command += [f"--test-output-size-{outcome}", str(KEPT_OUTPUT_BYTES)]
    status = subprocess.run([*command, *options], check=False).returncode
    total = sum((count_cases(test) for test in ElementTree.parse(report).iter("testcase")), Counter[str]())
    print(f"{total['passed']} passed, {total['failed']} failed, {total['skipped']} skipped")
    return 1 if status or total["failed"] else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
