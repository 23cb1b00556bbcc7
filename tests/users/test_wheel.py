"""A wheel, installed outside the checkout."""

import importlib.metadata
import os
import sys

import pytest
from conftest import ROOT, run


def test_the_wheel_gives_the_package_and_the_command(tmp_path):
    pytest.importorskip("scikit_build_core")
    pip = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]
    quickly = "--config-settings=cmake.build-type=None"
    run(*pip, "wheel", "--no-deps", "--no-build-isolation", quickly, "--wheel-dir", tmp_path, ROOT)
    (wheel,) = tmp_path.glob("weft_kernels-*-cp310-abi3-*.whl")
    run(*pip, "install", "--no-deps", "--no-index", "--target", tmp_path / "site", wheel)
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    printed = run(sys.executable, ROOT / "examples" / "python" / "smooth.py", cwd=tmp_path, env=environment)
    assert printed.endswith("Right\n")
    (metadata,) = importlib.metadata.distributions(path=[str(tmp_path / "site")])
    assert {point.group for point in metadata.entry_points} == {"zarr.codecs", "numcodecs.codecs"}
    assert (tmp_path / "site" / "weft" / "bwc" / "plugins" / "libh5z_bwc.so").exists()
    command = tmp_path / "site" / "bin" / "weft"
    assert run(command, "--version").split() == ["weft", wheel.name.split("-")[1]]
    assert "jansson" not in run("ldd", command)
