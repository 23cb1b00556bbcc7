"""The Dockerfile's steps, and then the user's, in a fresh root."""

import re
from pathlib import Path

from fresh_root import CHECKOUT, run, tool


def test_the_user_lands_in_an_empty_folder(image):
    assert image.workdir == "/CUDAAA"
    assert not list((image / "/CUDAAA").iterdir())


def test_the_manuals_steps_link_a_test_program(image):
    settings = run(tool("nvcc"), "--dryrun", "-E", "-x", "cu", "/dev/null").stderr  # The command may be a wrapper.
    toolkit = Path(re.search(r"_HERE_=(.*)", settings)[1]).resolve().parent
    steps = re.findall(r"(?s)```sh\n(matmul\n.*?)\./test_matmul\n```", (CHECKOUT / "docs/container.md").read_text())
    assert "/opt/test_matmul.cu" in steps[0]
    image.run("bash", "-ec", steps[0], cwd="/tmp", toolkit=toolkit)
    assert (image / "/opt/test_matmul.cu").read_text() == (image / "/tmp/test_matmul.cu").read_text()
    symbols = image.run("nm", "--demangle", "--defined-only", "/tmp/test_matmul").stdout
    assert re.findall(r"(?i) t (matmul_\d)\(", symbols) == ["matmul_1", "matmul_2"]


def test_weft_works_without_its_source(image):
    assert not (image / "/usr/src/weft").exists()
    kernel = ["/usr/local/share/weft/kernels/linalg.weft", "vecadd", "-DT=f32", "-DN=100"]
    assert "passed" in image.run("weft", "run", *kernel, "--random", "--check", env={"HOME": "/tmp"}).stdout
    assert "libweft.so.1" in image.run("ldconfig", "-p").stdout


def test_the_script_tells_another_user_what_to_do(image):
    (image / "/tmp/scripts").mkdir()
    (image / "/tmp/scripts/install").write_bytes((CHECKOUT / "scripts/install").read_bytes())
    as_nobody = ["setpriv", "--reuid=nobody", "sh", "/tmp/scripts/install"]
    assert "make install PREFIX=" in image.run(*as_nobody, status=1).stderr
