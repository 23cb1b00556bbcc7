"""The HDF5 filter, under three builds of HDF5: h5py's, the serial tools', and the parallel one."""

import os
import shutil

import numpy as np
import pytest
from conftest import BUILD, MODES, assert_meets, at_rate, psnr, run, run_python, shared, tool, waves
from weft import bwc

h5py = pytest.importorskip("h5py")
FILTER = 33000


def create(file, shape, chunks, values, dtype="f4", **options):
    return file.create_dataset(
        "field", shape, dtype, chunks=chunks, compression=FILTER, compression_opts=values, **options
    )


def write(field, chunks, values, **options):
    with h5py.File("a.h5", "w") as file:
        create(file, field.shape, chunks, values, field.dtype, **options)[...] = field


def read(path="a.h5"):
    with h5py.File(path) as file:
        return file["field"][...], file["field"].id.get_storage_size()


def test_chunks_are_streams_of_the_rate():
    field = waves(3, 32, 50, 60)
    field[1, 2, 3:9] = np.nan
    write(field, (1, 16, 50, 60), (*at_rate(2), *[0] * 13))
    back, size = read()
    assert 0.98 <= size / (field.size / 4) <= 1
    assert np.allclose(back, field, atol=0.02, equal_nan=True)
    with h5py.File("a.h5") as file:
        assert np.array_equal(bwc.decompress(file["field"].id.read_direct_chunk((2, 16, 0, 0))[1]), back[2, 16:])


@pytest.mark.parametrize("fast", [False, True])
@pytest.mark.parametrize("mode", MODES, ids=str)
def test_every_mode(mode, fast):
    field = waves(20, 50, 60) + 280
    field[3, 4, 5:9] = np.nan
    with h5py.File("a.h5", "w") as file:
        stored = file.create_dataset(
            "field", data=field, chunks=(16, 32, 64), maxshape=[None] * 3, **bwc.hdf5(**mode, fast=fast)
        )
        assert bwc.header(stored.id.read_direct_chunk((0, 0, 0))[1]).fast == fast
    back, size = read()
    assert_meets(mode, field, back)
    assert size < field.nbytes * (0.6 if not mode else 0.3 if "rate" in mode else 0.1)


@pytest.mark.parametrize("fill", [None, 9.96921e36, np.nan])
@pytest.mark.parametrize("mode", MODES[2:], ids=str)
@pytest.mark.parametrize("axis", [0, 2])
def test_errors_do_not_pile_up_in_a_chunk_that_is_written_in_parts(axis, mode, fill):
    field = (waves(24, 20, 24) * np.linspace(0.1, 3, 24)[:, None, None] + 280).astype("f4")
    with h5py.File("a.h5", "w", rdcc_nbytes=0) as file:
        stored = file.create_dataset("field", field.shape, "f4", chunks=field.shape, fillvalue=fill, **bwc.hdf5(**mode))
        for step in range(24):
            part, rest = (*[slice(None)] * axis, step), (*[slice(None)] * axis, slice(step + 1, None))
            stored[part] = field[part]
            assert np.array_equal(stored[rest], np.full_like(field[rest], fill or 0), equal_nan=True)
        for step in range(8):
            stored[...] = stored[...]
            stored[step, 5, 5] = field[step, 5, 5]
    back, size = read()
    assert_meets(mode, field, back)
    assert size < field.nbytes / 4


@pytest.mark.parametrize("kind", ["rain", "noise"])
def test_with_a_bound_every_zero_is_exact(kind):
    field = np.zeros_like(FIELDS[kind])
    with h5py.File("a.h5", "w") as file:
        stored = file.create_dataset("field", field.shape, "f4", chunks=field.shape, **bwc.hdf5(relative_error=0.01))
        for part in PARTS["ragged"]:
            stored[part] = field[part] = FIELDS[kind][part]
    back = read()[0]
    assert np.array_equal(back == 0, field == 0)
    assert_meets({"relative_error": 0.01}, field, back)


@pytest.mark.parametrize("mode", MODES, ids=str)
def test_tiny_chunks_do_not_grow(mode):
    field = np.vstack([waves(8, 8), np.random.default_rng(1).normal(size=(8, 8)).astype("f4")])
    with h5py.File("a.h5", "w") as file:
        stored = file.create_dataset("field", data=field, chunks=(4, 4), **bwc.hdf5(**mode))
        assert max(stored.id.get_chunk_info(index).size for index in range(8)) <= 64
    assert_meets(mode, field, read()[0])


@pytest.mark.parametrize("mode", MODES[1:], ids=str)
def test_fill_values_stay_exact_in_every_mode(mode):
    field = waves(4, 64, 64)
    field[0], field[1, :9], field[2, ::7, ::5] = -999, -999, 0.5
    with h5py.File("a.h5", "w") as file:
        file.create_dataset("field", data=field, chunks=(1, 64, 64), fillvalue=7, **bwc.hdf5(**mode, fill=0.5))
    back, exact = read()[0], (field == -999) | (field == 0.5)
    assert np.array_equal(back[exact], field[exact])
    assert_meets(mode, field[~exact], back[~exact])


@pytest.mark.parametrize("modules", ["h5py, netCDF4, weft", "weft, netCDF4, h5py"])
def test_importing_the_package_registers_the_filter(modules):
    pytest.importorskip("netCDF4")
    write(waves(40, 40), (40, 40), ())
    program = f"import {modules}; print(h5py.File('a.h5')['field'][5, 6], netCDF4.Dataset('a.h5')['field'][5, 6])"
    assert list(map(np.float32, run_python(program).split())) == [waves(40, 40)[5, 6]] * 2


@pytest.mark.parametrize("chunks", [(4, 4, 4), (1, 1, 9), (2, 1, 1)])
def test_tiny_and_partial_chunks_work(chunks):
    field = waves(5, 6, 9, dtype="f8")
    write(field, chunks, at_rate(2))
    assert psnr(field, read()[0]) > 80


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_without_a_rate_it_is_lossless(dtype):
    field = waves(20, 50, 60, dtype=dtype)
    field[3, 4, 5:9] = 0, -0.0, 1e20, np.nan
    write(field, (16, 32, 32), ())
    back, size = read()
    assert back.tobytes() == field.tobytes()
    assert size < field.nbytes


@pytest.mark.parametrize("offset", [0, 280])
@pytest.mark.parametrize(
    "options", [{}, {"fillvalue": 9.96921e36}, {"fillvalue": 0.5}, {"fillvalue": 7, "fill_time": "never"}]
)
def test_padding_costs_an_edge_chunk_nothing(offset, options):
    field = waves(40, 50) + np.float32(offset)
    field[:9, :9] = -1e10
    valid = field > -1e9
    write(field, (64, 64), at_rate(2), maxshape=(None, None), **options)
    back = read()[0]
    alone = bwc.decompress(bwc.compress(field, 2))
    assert np.array_equal(back[~valid], field[~valid])
    assert psnr(field[valid], back[valid]) > psnr(field[valid], alone[valid])


FIELDS = {
    "warm": waves(8, 48, 48) + 280,
    "signed": waves(8, 48, 48),
    "noise": np.random.default_rng(1).normal(size=(8, 48, 48)).astype("f4"),
    "rain": np.maximum(waves(8, 48, 48) + np.random.default_rng(1).normal(0, 0.3, (8, 48, 48)).astype("f4"), 0),
}
PARTS = {
    "slab": [np.s_[:3]],
    "box": [np.s_[1:5, 7:30, 9:40]],
    "strides": [np.s_[::2, ::3, 1::2]],
    "boxes": [np.s_[:, :20], np.s_[:, 20:, :15], np.s_[2:4, 30:, 30:]],
    "ragged": [np.s_[:, y, : 5 + y * 17 % 40] for y in range(48)],
}


@pytest.mark.parametrize("fill", [None, 0, 280.25])
@pytest.mark.parametrize(
    ("kind", "parts"),
    [(kind, parts) for kind in FIELDS for parts in list(PARTS)[: {"rain": 3, "noise": 4}.get(kind)]],
)
def test_what_was_not_written_reads_as_the_fill_value(kind, parts, fill):
    field, is_written = FIELDS[kind], np.zeros((8, 48, 48), bool)
    with h5py.File("a.h5", "w") as file:
        stored = create(file, field.shape, field.shape, at_rate(6), fillvalue=fill)
        for part in PARTS[parts]:
            stored[part], is_written[part] = field[part], True
    back = read()[0]
    assert (back[~is_written] == (fill or 0)).all()
    assert psnr(field[is_written], back[is_written]) > 45


@pytest.mark.parametrize("fill", [None, 9.96921e36])
def test_a_chunk_may_be_appended_to_and_rewritten(fill):
    field = waves(16, 32, 32) + 280
    field[:, :9, :9] = -999
    valid = field > 0
    with h5py.File("a.h5", "w") as file:
        create(file, field.shape, field.shape, at_rate(4), fillvalue=fill)[0] = 1000
    for step in range(16):
        with h5py.File("a.h5", "r+") as file:
            assert (file["field"][step + 1 :] == np.float32(fill or 0)).all()
            file["field"][step] = field[step]
    back = read()[0]
    write(field, field.shape, at_rate(4))
    assert (back[~valid] == -999).all()
    assert psnr(field[valid], back[valid]) > psnr(field[valid], read()[0][valid]) - 10


def test_a_fields_own_zeros_stay_in_the_transform():
    field = FIELDS["rain"]
    write(field, field.shape, at_rate(1))
    assert np.array_equal(read()[0], bwc.decompress(bwc.compress(field, 1)))


def test_a_chunk_outgrows_a_rate_that_cannot_hold_its_fill_values():
    field = waves(8, 64, 64)
    valid = np.random.default_rng(1).random(field.shape) < 0.5
    field[~valid] = 1e20
    write(field, field.shape, at_rate(0.75))
    back, size = read()
    assert np.array_equal(back[~valid], field[~valid])
    assert psnr(field[valid], back[valid]) > 30
    assert size < field.size * 2 / 8


@pytest.mark.parametrize(
    ("message", "values", "options"),
    [
        ("turn off shuffle", at_rate(2), {"shuffle": True}),
        ("turn off filter 6", at_rate(2), {"scaleoffset": 3}),
        *[("f32 or f64", at_rate(2), {"dtype": dtype}) for dtype in ("i4", "f2", ">f4", "c8")],
        *[("a rate is 0.001 to 64", at_rate(rate), {}) for rate in (0, -1, 65, np.nan)],
        ("holds the bits of the f32", (2, *[0] * 11, 4), {}),
        ("lacks its flag", (0, *at_rate(2)[1:]), {}),
        ("not a whole number", (2048, *[0] * 11, 60), {}),
        ("only one of", (514, *at_rate(2)[1:]), {}),
        ("from 0 to 1", (1024, *at_rate(2)[1:]), {}),
        ("not negative", (512, *at_rate(-1)[1:]), {}),
        ("above 0", (2048, *at_rate(0)[1:]), {}),
        *[("which is missing", (flags,), {}) for flags in (2, 4, 8, 512)],
        ("unknown", (1 << 13,), {}),
        ("at most 26", (*at_rate(2), *[0] * 14), {}),
        ("exponent is at most 10", (6, *at_rate(2)[1:], 0x0B030000), {}),
        ("precinct's exponent", (10, *at_rate(2)[1:], 0, 0x10000000), {}),
        ("q must be", (66, *at_rate(2)[1:], *[0] * 11, 63), {}),
        ("need at least", (18, *at_rate(2)[1:], 0, 0, 2, 0, 2, 0), {}),
    ],
)
def test_nonsense_is_refused_when_the_data_set_is_created(message, values, options):
    with h5py.File("a.h5", "w") as file, pytest.raises(ValueError, match=message):
        create(file, (64, 64), (64, 64), values, **options)


def test_a_checksum_may_follow_the_filter():
    write(waves(40, 40), (40, 40), at_rate(4), fletcher32=True)
    assert psnr(waves(40, 40), read()[0]) > 50


def test_reports_damage():
    write(waves(40, 40), (40, 40), at_rate(4))
    with h5py.File("a.h5", "r+") as file:
        file["field"].id.write_direct_chunk((0, 0), file["field"].id.read_direct_chunk((0, 0))[1][:-5] + b"12345")
    with pytest.raises(OSError, match="filter|checksum"):
        read()


def test_reads_upstreams_file():
    with h5py.File(shared("bwc/golden/hdf5_3d_f32.h5")) as file:
        assert np.array_equal(file["single"], np.load(shared("bwc/golden/hdf5_3d_f32.out.npy")))
        assert np.array_equal(file["chunked"], file["chunked_decoded"])


def test_h5repack_adds_and_removes_it():
    repack = tool("h5repack")
    field = waves(20, 40, 50)
    with h5py.File("plain.h5", "w") as file:
        file["field"] = field
    values = ",".join(map(str, at_rate(3)))
    run(repack, "-l", "CHUNK=10x40x50", "-f", f"UD={FILTER},0,13,{values}", "plain.h5", "a.h5")
    run(repack, "-f", "NONE", "a.h5", "b.h5")
    (back, size), (unpacked, raw_size) = read(), read("b.h5")
    assert (size <= field.size * 3 / 8, raw_size) == (True, field.nbytes)
    assert np.array_equal(back, unpacked)
    assert psnr(field, back) > 60


def test_four_ranks_write_one_data_set():
    program, launcher = BUILD / "bin" / "bwc_parallel_hdf5", shutil.which("mpirun.openmpi")
    if not (program.exists() and launcher):
        pytest.skip("there is no parallel HDF5")
    settings = {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1", "OMPI_MCA_btl": "self,vader"}
    assert (
        run(launcher, "--oversubscribe", "-n", 4, program, "a.h5", env=os.environ | settings).stdout.count("Right") == 4
    )
    back, size = read()
    assert back.shape == (32, 32, 32)
    assert size <= back.size / 2
    with h5py.File("a.h5") as file:
        header = bwc.header(file["field"].id.read_direct_chunk((8, 0, 0))[1])
    assert (header.tile, header.levels) == ((8, 16, 16), (2, 2, 2))
