"""Schedule files, as people write and save them."""

import numpy as np
import pytest
from conftest import defines, normal, run_on, weft

GEMM = ["kernels/linalg.weft", "gemm", *defines(T="f32", M=37, N=41, K=29)]
VERSION_1 = "weft-schedule 1\nstage unit=scalar tile=12,16 threads=4,2 vector=1,4 unroll=2 split=2 depth=8 peel=1\n"
VERSION_2 = (
    "weft-schedule 2\nstage C unit=scalar tile=12,16 threads=4,2 vector=1,4 unroll=2 split_k=2 tile_k=8 peel=on\n"
)


def saved(tmp_path, data):
    (tmp_path / "saved.schedule").write_bytes(data)
    return ["--schedule", tmp_path / "saved.schedule"]


@pytest.mark.parametrize(
    "text",
    [
        VERSION_1,
        "\ufeff" + VERSION_2.replace("\n", "\r\n"),
        "\ufeff" + VERSION_1.replace("\n", "\r\n"),
        "# Lines end in CR.\r" + VERSION_1.replace("\n", "\r"),
        "# mine\n\n" + VERSION_1.replace(" ", "\t ").strip() + " # é",
    ],
    ids=["clean", "version 2", "BOM and CRLF", "CR", "comments and tabs"],
)
def test_a_file_opens_whole(tmp_path, text):
    options = [*GEMM, "--target", "cpu", *saved(tmp_path, text.encode())]
    assert weft("explain", *options).stdout.endswith(VERSION_2)
    assert "passed" in weft("run", *options, "--random", "--check").stdout


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("stage tile=4,4", "starts with 'weft-schedule 2'"),
        ("weft-schedule 3\nstage", "version 3"),
        ("weft-schedule 1", "has 0 stages"),
        ("# nothing", "is empty"),
        ("weft-schedule 1\r\n\r\n\rphase", "line 4"),
        ("weft-schedule 1\nstage\nstage", "line 3"),
        ("weft-schedule 1\nstage tiles=4", "'tiles'"),
        ("weft-schedule 1\nstage tile=4,x", "'x'"),
        ("weft-schedule 1\nstage tile=4,4,4", "3 values"),
        ("weft-schedule 1\nstage tile=99999999999999999999", "from 1 to"),
        ("weft-schedule 1\nstage tile=6,6 threads=4,4", "multiple of threads"),
        ("weft-schedule 1\nstage tile=64,64 threads=64,64", "4096 threads"),
        ("weft-schedule 1\nstage tile=64,64 threads=16,16 depth=4096", "shared memory"),
        ("weft-schedule 1\nstage unit=mma tile=16,16 depth=8", "--math tf32"),
    ],
)
def test_a_bad_one_is_refused_with_its_cause(tmp_path, text, cause):
    assert cause in weft("explain", *GEMM, "--arch", "sm_90a", *saved(tmp_path, text.encode()), status=2).stderr


@pytest.mark.parametrize(
    ("file", "kernel", "sizes", "launches"),
    [
        ("learning", "softmax", {"M": 4096, "N": 4096}, 1),
        ("learning", "layernorm", {"M": 4096, "N": 4096}, 1),
        ("learning", "linear_gelu", {"M": 4096, "N": 4096, "K": 512}, 1),
        ("linalg", "gemm_update", {"M": 4096, "N": 4096, "K": 512}, 1),
        ("linalg", "gemm", {"M": 4095, "N": 4097, "K": 4093}, 3),
        ("linalg", "dot", {"N": 1 << 26}, 2),
    ],
)
def test_the_default_fuses_repacks_and_splits(file, kernel, sizes, launches):
    plan = weft("explain", f"kernels/{file}.weft", kernel, "--arch", "sm_90a", *defines(T="f16", **sizes)).stdout
    assert f"launch 1 of {launches}," in plan
    assert ("wgmma" in plan) == ("K" in sizes)


@pytest.mark.parametrize(("value", "copies"), [("U[i-1] + U[i+1]", True), ("2 * U[i]", False)])
def test_an_update_copies_only_where_it_must(tmp_path, value, copies):
    (tmp_path / "k.weft").write_text(f"kernel k(U: f32[N]) -> (U) {{ U[i in 1..N-1] = {value} }}")
    assert ("a copy" in weft("explain", tmp_path / "k.weft", "--arch", "avx2", "-D", "N=100").stdout) == copies


@pytest.mark.parametrize("target", ["cpu", "opencl"])
def test_neighbours_may_read_the_same_staged_element(tmp_path, target):
    file, a, b = tmp_path / "k.weft", normal(5, 9, dtype=np.float32), normal(9, 21, dtype=np.float32)
    file.write_text("kernel k(A: T[M,K], B: T[K,N]) -> (C: T[M,2*N]) { C[i,j] = sum[k](A[i,k] * B[k,j/2]) }")
    schedule = saved(tmp_path, b"weft-schedule 1\nstage tile=4,16 threads=4,8 vector=1,2 depth=4")
    got = run_on(target, tmp_path, file, "k", "C", *schedule, A=a, B=b)
    np.testing.assert_allclose(got, (a @ b).repeat(2, 1), atol=1e-5)


OLDER_STAGES = {
    "Y[i] = sum[j in 0..i/2](X[j])": "stage tile=64 threads=64 run=8",
    "let x[i in 0..N, k in 0..2] = X[i * k % N + k - 1]\n Y[i] = x[i,1]": (
        "stage tile=8,2 threads=8,1\nstage tile=8 vector=8"
    ),
}


@pytest.mark.parametrize("body", OLDER_STAGES)
def test_a_file_for_the_stages_of_an_earlier_release_opens(tmp_path, body):
    (tmp_path / "k.weft").write_text(f"kernel k(X: f32[N]) -> (Y: f32[N]) {{\n{body}\n}}")
    text = f"weft-schedule 1\n{OLDER_STAGES[body]}".encode()
    options = [tmp_path / "k.weft", "-DN=500", "--target", "cpu", *saved(tmp_path, text)]
    assert "Tune it again" in weft("explain", *options, "--no-roofline").stdout
    assert "passed" in weft("run", *options, "--random", "--check").stdout
