"""The MPI example, on one rank and on four."""

import os
import re

import pytest
from conftest import BUILD, ROOT, run, tool


def solve(folder, ranks):
    """Gives the printed figures, and how many kernels the C compiler built."""
    folder.mkdir()
    (folder / "cc").write_text(f'#!/bin/sh\necho "$@" >>"{folder}/calls"\nexec cc "$@"\n')
    (folder / "cc").chmod(0o755)
    settings = {"WEFT_CC": folder / "cc", "WEFT_CACHE": folder / "cache", "OMP_NUM_THREADS": 1}
    settings |= {"OMPI_ALLOW_RUN_AS_ROOT": 1, "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": 1, "OMPI_MCA_btl": "self,vader"}
    words = [BUILD / "bin" / "poisson_mpi", "--target", "cpu", ROOT / "examples" / "mpi" / "poisson_mpi.weft"]
    environment = os.environ | {name: str(value) for name, value in settings.items()}
    printed = run(tool("mpirun.openmpi"), "--oversubscribe", "-n", ranks, *words, env=environment, timeout=120)
    assert printed.count("Right on") == ranks
    figures = re.search(r"(\d+) steps, largest error (\S+), integral of u f (\S+)", printed).groups()
    return [float(figure) for figure in figures], (folder / "calls").read_text().count("-shared")


def test_four_ranks_agree_with_one_and_compile_as_often(tmp_path):
    (alone, built_alone), (together, built_together) = solve(tmp_path / "one", 1), solve(tmp_path / "four", 4)
    assert together[0] == pytest.approx(alone[0], abs=2)
    assert together[1] == pytest.approx(alone[1], rel=1e-6)
    assert together[2] == pytest.approx(alone[2], rel=1e-11)
    assert built_together == built_alone == 3
