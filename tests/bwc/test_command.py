"""The bwc command."""

import os
import re
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
from conftest import BUILD, psnr, run, shared, waves

BWC = BUILD / "bin" / "bwc"


def bwc(line, *more, status=0):
    return run(BWC, *line.split(), *more, status=status)


def files():
    return sorted(path.name for path in Path().iterdir())


@pytest.mark.parametrize(
    ("shape", "dtype", "order", "options"),
    [
        ((3000,), "f8", "C", ""),
        ((1, 70, 1, 60), ">f4", "C", "--fast"),
        ((20, 30, 25), "f4", "F", "-t 16 -e -c 3 -d 2 -m 30 -p 4 -n 2"),
        ((3, 40, 50), "f4", "C", "--parameters 3"),
        ((1, 4, 5, 16, 20), "f8", "C", ""),
    ],
)
def test_an_array_keeps_its_shape(shape, dtype, order, options):
    field = np.asarray(waves(*shape, dtype=dtype), order=order)
    np.save("in.npy", field)
    bwc(f"-C in.npy -O out.bwc -b 6 {options}")
    assert 0.98 <= Path("out.bwc").stat().st_size / (field.size * 6 / 8) <= 1
    bwc("-D out.bwc -O back.npy")
    back = np.load("back.npy")
    assert (back.shape, back.itemsize) == (shape, field.itemsize)
    assert psnr(field, back) > 55
    if "parameters" not in options:
        printed = re.search(r"PSNR +(\S+)", bwc("-A out.bwc -R in.npy").stdout)[1]
        assert float(printed) == pytest.approx(psnr(field, back), abs=0.01)


def test_raw_and_eas3_carry_the_same_values():
    field = waves(2, 3, 20, 31)
    field[0, 1, :5] = -999
    field.tofile("a.f32")
    bwc("-C a.f32 --shape 31,20,3 --type f32 --parameters 2 --max-error 0.01 --fill -999 --comment hello")
    assert re.search(r"parameters +2\n.*max error +0.01\nfill +-999\n.*comment +hello", bwc("-H a.bwc").stdout, re.S)
    bwc("-D a.bwc")
    bwc("-C a.eas -O exact.bwc --max-error 0 --fast")
    bwc("-D exact.bwc -O b.raw")
    bwc("-D exact.bwc -O b.eas")
    assert Path("b.eas").read_bytes() == Path("a.eas").read_bytes()
    assert np.abs(np.fromfile("b.raw", "f4") - field.ravel()).max() <= 0.01


def test_decodes_a_part():
    np.save("a.npy", waves(40, 64))
    bwc("-C a.npy -r 32,8")
    bwc("-D a.bwc -O half.npy --reduce 1 -l 1")
    bwc("-D a.bwc -O part.npy --reduce 1 -l 1 --region 3:9,15:")
    assert np.load("half.npy").shape == (20, 32)
    assert np.array_equal(np.load("part.npy"), np.load("half.npy")[15:, 3:9])


def test_reads_upstreams_eas3_and_restores_its_header():
    golden = shared("bwc/golden")
    bwc("-O named.eas -D", golden / "eas_3d_named.bwc")
    values = np.load(golden / "eas_3d_named.out.npy").astype(">f8").tobytes()
    assert Path("named.eas").read_bytes() == (golden / "eas_3d_named.in.eas").read_bytes()[: -len(values)] + values
    bwc("-O plain.bwc -r 32,8 -d 2 -c 4 -C", golden / "eas_4d_plain.in.eas")
    bwc("-D plain.bwc -O plain.npy")
    assert psnr(np.load(golden / "eas_4d_plain.in.npy"), np.load("plain.npy")) > 71.1


def test_upstreams_command_decodes_ours():
    theirs = os.environ.get("BWC_UPSTREAM") or pytest.skip("BWC_UPSTREAM does not name upstream's bwc")
    np.save("a.npy", waves(40, 33, 50, dtype="f8"))
    for options in ("-b 64", "-b 0.5,2 -e -t 32", "-b 1"):
        bwc(f"-C a.npy -O a.bwc {options}")
        run(theirs, "-D", "a.bwc")
        bwc("-D a.bwc -O ours.eas")
        assert Path("a.eas").read_bytes() == Path("ours.eas").read_bytes()


@pytest.mark.parametrize("options", ["", "-b 4", "-b 4 -t 16 --fill 0.5", "--relative-error 1e-3", "--psnr 60"])
def test_upstreams_command_skips_our_patches(options):
    theirs = os.environ.get("BWC_UPSTREAM") or pytest.skip("BWC_UPSTREAM does not name upstream's bwc")
    field = waves(40, 33, 50, dtype="f8")
    field[:9], field[20, 5, 5] = 1e20, -3e30
    np.save("a.npy", field)
    bwc(f"-C a.npy {options}")
    run(theirs, "-D", "a.bwc")
    back, valid = np.fromfile("a.eas", "u1")[-field.nbytes :].view(">f8").reshape(field.shape), np.abs(field) < 9
    assert psnr(field[valid], back[valid]) > 50


@pytest.mark.parametrize("options", ["", "--fast", "-t 16"])
def test_without_a_rate_it_is_lossless_and_smaller(options):
    field = waves(20, 40, 50)
    field[0, 0, :3] = 9.96921e36, np.nan, -0.0
    np.save("a.npy", field)
    bwc(f"-C a.npy {options}")
    bwc("-D a.bwc -O b.npy")
    assert Path("b.npy").read_bytes()[-field.nbytes :] == field.tobytes()
    assert Path("a.bwc").stat().st_size < field.nbytes


@pytest.mark.parametrize("options", ["", "--fast -t 32"])
def test_a_relative_bound_and_a_psnr_leave_out_the_fill_value(options):
    field = waves(60, 80) + 280
    field[:20] = 9.96921e36
    np.save("a.npy", field)
    bwc(f"-C a.npy --relative-error 1e-3 {options}")
    bound = float(re.search(r"max error +(\S+)", bwc("-H a.bwc").stdout)[1])
    assert bound == pytest.approx(1e-3 * np.ptp(field[20:]), rel=1e-4)
    assert 0.9 < float(re.search(r"largest error +(\S+)", bwc("-A a.bwc -R a.npy").stdout)[1]) / bound <= 1
    bwc(f"-C a.npy -O a.bwc --psnr 60 {options}")
    assert 60 <= float(re.search(r"PSNR +(\S+)", bwc("-A a.bwc -R a.npy").stdout)[1]) < 60.3


def test_a_long_series_of_small_steps_meets_its_rate():
    field = waves(8760, 1, 3, 3)
    np.save("a.npy", field)
    bwc("-C a.npy -b 2")
    assert 0.98 <= Path("a.bwc").stat().st_size / (field.size * 2 / 8) <= 1
    bwc("-D a.bwc -O ours.eas")
    bwc("-C ours.eas --fast")
    bwc("-D ours.bwc -O back.npy")
    assert psnr(field, np.load("back.npy")) > 50
    if theirs := os.environ.get("BWC_UPSTREAM"):
        run(theirs, "-D", "a.bwc")
        assert Path("a.eas").read_bytes()[-field.nbytes :] == Path("ours.eas").read_bytes()[-field.nbytes :]


@pytest.mark.parametrize("options", ["", "--max-error 0.01", "--psnr 50"])
def test_a_tiny_field_does_not_grow(options):
    field = waves(4, 4, dtype="f8").astype("f4").astype("f8")
    np.save("a.npy", field)
    bwc(f"-C a.npy {options}")
    assert "compact" in bwc("-H a.bwc").stdout
    assert Path("a.bwc").stat().st_size < field.nbytes
    bwc("-D a.bwc -O b.npy")
    assert np.abs(np.load("b.npy") - field).max() <= (0.01 if options else 0)


def test_analysis_leaves_out_a_fill_value_that_was_found():
    field = waves(60, 50)
    field[:20] = 1e20
    np.save("a.npy", field)
    bwc("-C a.npy -b 3")
    bwc("-D a.bwc -O b.npy")
    printed = re.search(r"PSNR +(\S+)", bwc("-A a.bwc -R a.npy").stdout)[1]
    assert float(printed) == pytest.approx(psnr(field[20:], np.load("b.npy")[20:]), abs=0.01)


def test_replaces_only_what_is_named():
    np.save("a.npy", waves(30, 30))
    Path("a.bwc").write_text("precious")
    assert "a.bwc exists" in bwc("-C a.npy", status=1).stderr
    assert "is the input" in bwc("-C a.bwc --force", status=1).stderr
    assert "need at least" in bwc("-C a.npy -O a.bwc -b 0.1", status=1).stderr
    assert Path("a.bwc").read_text() == "precious"
    bwc("-C a.npy --force")
    bwc("-C a.npy -O a.bwc")
    assert files() == ["a.bwc", "a.npy"]


def test_an_output_has_the_very_name_that_is_given():
    np.save("a.npy", waves(30, 30))
    streams, fields = ["run.1.dat", "snap", "snap.001", "snap.002"], ["back", "back.001", "back.eas"]
    for name in streams:
        bwc("-C a.npy -b 8 -O", name)
    for name in fields:
        bwc("-D snap.002 -O", name)
    assert files() == ["a.npy", *fields, *streams]
    assert len({Path(name).read_bytes() for name in fields}) == 1


@pytest.mark.parametrize("source", ["f32", "f64"])
def test_a_raw_name_holds_its_type(source):
    types = {"f32": "f4", "f64": "f8"}
    field = waves(20, 30, dtype=types[source])
    field[3, 4:7] = np.nan, np.inf, 1e20
    field.tofile(f"a.{source}")
    bwc(f"-C a.{source} --shape 30,20 --max-error 0")
    for name, dtype in {**types, "raw": field.dtype}.items():
        bwc(f"-D a.bwc -O b.{name}")
        assert Path(f"b.{name}").read_bytes() == field.astype(dtype).tobytes()


def test_bad_input_leaves_no_output():
    np.save("a.npy", waves(64, 64))
    np.save("whole.npy", np.arange(9))
    np.save("huge.npy", np.full(9, 1e300))
    bwc("-C huge.npy")
    bwc("-C a.npy -b 4 -t 32")
    stream = Path("a.bwc").read_bytes()
    Path("cut.bwc").write_bytes(stream[:-9])
    Path("bad.bwc").write_bytes(stream[:-9] + bytes([stream[-9] ^ 4]) + stream[-8:])
    Path("cut.npy").write_bytes(Path("a.npy").read_bytes()[:-4])
    Path("cut.eas").write_text("EAS3_I8R8" + " " * 99)
    before = files()
    for line, message in {
        "-D cut.bwc -O back.eas": "truncated",
        "-D bad.bwc -O back.npy": "tile 3 fails its checksum",
        "-D a.npy": "not a BigWhoop stream",
        "-D a.bwc --region 60:70": "outside",
        "-D missing.bwc": "cannot read missing.bwc",
        "-D a.bwc -O no/such.npy": "cannot write",
        "-D huge.bwc -O back.f32": "f32 cannot hold",
        "-C cut.npy -O b.bwc": "its shape and type take",
        "-C cut.eas -O b.bwc": "EAS3 header",
        "-C whole.npy": "i64 values",
        "-C a.bwc -O b.bwc": "not an EAS3 file",
        "-C a.npy -O b.bwc --target nothing": "unknown target",
    }.items():
        assert message in bwc(line, status=1).stderr
    assert files() == before


def test_misuse_has_its_own_status():
    misuses = "|-C a -D b|-C a -b 65|-C a -b 1 -r 2|-C a -t 8|-C a -c 1,2|-A a|-D a --fast|--nothing|-C"
    goals = ("-b 1 --max-error 1", "--psnr 9 --relative-error 0", "--psnr 0", "--relative-error 5")
    goals = [f"-C a {goal}" for goal in goals]
    misnamed = ("-C a -O b.npy", "-C a -O b.f32", "-D a -O b.bwc", "-C a.f64 --shape 4 --type f32")
    for line in (*misuses.split("|"), "-C a --shape 4,4", "-H a b", *goals, *misnamed):
        assert "Try 'bwc --help'" in bwc(line, status=64).stderr


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_killed_run_leaves_nothing(number, tmp_path):
    try:
        os.close(os.open(".", os.O_TMPFILE | os.O_WRONLY))
    except OSError:
        if number == signal.SIGKILL:
            pytest.skip("this file system has no O_TMPFILE")
    np.save("a.npy", np.zeros((64, 256, 256), "f4"))
    bwc("-C a.npy -b 1 -t 16 --target cpu")
    Path("a.eas").write_text("precious")
    has_mapped_its_output = re.compile(f"rw-s .*{re.escape(str(tmp_path))}").search
    with subprocess.Popen([BWC, "-D", "a.bwc", "-O", "a.eas", "--target", "cpu"]) as process:
        while process.poll() is None and not has_mapped_its_output(Path(f"/proc/{process.pid}/maps").read_text()):
            time.sleep(0.001)
        process.send_signal(number)
    if Path("a.eas").read_bytes() != b"precious" and process.returncode == 0:
        pytest.skip("it had finished")
    assert (process.returncode, files()) == (-number, ["a.bwc", "a.eas", "a.npy"])
    assert Path("a.eas").read_text() == "precious"
