"""The HDF5 filter on netCDF files, through h5repack, nccopy and netCDF4."""

import re
import sys

import numpy as np
import pytest
from conftest import at_rate, manual_block, psnr, run, run_python, tool, waves
from weft import ArgumentError, bwc

h5py, netcdf = pytest.importorskip("h5py"), pytest.importorskip("netCDF4")
SHAPE = (64, 70, 100)


def save(fill, dtype="f4", **options):
    field = np.ma.masked_array(waves(*SHAPE, dtype=dtype) + 280)
    field[:, 10:30, 50:90] = np.ma.masked
    with netcdf.Dataset("in.nc", "w") as file:
        for name, size in zip("zyx", SHAPE, strict=True):
            file.createDimension(name, size)
            file.createVariable(name, "f8", name)[:] = np.arange(size) / 10
        file.createVariable("v", dtype, tuple("zyx"), fill_value=fill, **options)[:] = field
    return field


def assert_is_kept(field):
    with netcdf.Dataset("out.nc") as file:
        back = file["v"][:]
        assert np.array_equal(file["x"][:], np.arange(SHAPE[2]) / 10)
    assert np.array_equal(back.mask, field.mask)
    assert psnr(field.compressed(), back.compressed()) > 58
    with h5py.File("out.nc") as file:
        assert file["v"].id.get_storage_size() < field.size


def manual_line(command, holding="2 bits"):
    line = re.search(f"^{command} (.*?) *# .*{holding}", manual_block("nccopy -F"), re.M)[1]
    return tool(command), *line.split()


@pytest.mark.parametrize("command", ["h5repack", "nccopy"])
@pytest.mark.parametrize(("fill", "dtype"), [(None, "f4"), (-1e10, "f8"), (-999, "f4")])
def test_the_manuals_lines(command, fill, dtype):
    field = save(fill, dtype)
    run(*manual_line(command))
    assert_is_kept(field)


def assert_is_within(field, path):
    with netcdf.Dataset(path) as file:
        back = file["v"][:]
    assert np.array_equal(back.mask, field.mask)
    assert np.abs(back - field).max() <= 1e-3 * np.ptp(field.compressed())
    with h5py.File(path) as file:
        assert file["v"].id.get_storage_size() < field.size / 4


@pytest.mark.parametrize("command", ["h5repack", "nccopy"])
@pytest.mark.parametrize(("fill", "dtype"), [(None, "f4"), (-999, "f8")])
def test_the_manuals_lines_for_a_relative_bound(command, fill, dtype):
    field = save(fill, dtype)
    run(*manual_line(command, "of the range"))
    assert_is_within(field, "out.nc")


def test_the_manuals_recipes_for_python():
    pytest.importorskip("xarray"), pytest.importorskip("h5netcdf")
    field = save(-999)
    given = "import netCDF4, xarray, weft\n"
    given += "data, v = xarray.open_dataset('in.nc'), netCDF4.Dataset('in.nc')['v'][:]\n"
    recipes = [manual_block(text) for text in ("weft.bwc.netcdf(", "to_netcdf(")]
    run_python(given + recipes[0] + "import os; os.rename('out.nc', 'first.nc')\n" + recipes[1])
    assert_is_within(field, "first.nc")
    assert_is_within(field, "out.nc")


def test_a_variable_that_grows_keeps_its_bound():
    field = waves(12, 30, 40) + 280
    with netcdf.Dataset("a.nc", "w") as file:
        names = [file.createDimension(name, size) for name, size in zip("tyx", (None, 30, 40), strict=True)]
        bwc.netcdf(file.createVariable("v", "f4", names, chunksizes=(8, 30, 40)), max_error=0.01)
    for step in range(12):
        with netcdf.Dataset("a.nc", "a") as file:
            file["v"][step] = field[step]
    with netcdf.Dataset("a.nc") as file:
        assert 0.005 < np.abs(file["v"][:] - field).max() <= 0.01


def test_a_variable_that_cannot_take_the_filter_is_refused():
    with netcdf.Dataset("a.nc", "w") as file, netcdf.Dataset("b.nc", "w", format="NETCDF3_CLASSIC") as classic:
        file.createDimension("x", 99), classic.createDimension("x", 99)
        written = file.createVariable("written", "f4", "x")
        written[:] = 1
        for message, variable in [
            ("float32 or float64", file.createVariable("whole", "i4", "x")),
            ("another filter", file.createVariable("deflated", "f4", "x", compression="zlib")),
            ("cannot take", file.createVariable("scalar", "f4")),
            ("cannot take", written),
            ("cannot take", classic.createVariable("v", "f4", "x")),
        ]:
            with pytest.raises(ArgumentError, match=message):
                bwc.netcdf(variable, 2)


def test_h5repack_replaces_shuffle_and_keeps_a_fill_amid_the_values():
    field = save(280.0078125, "f8", compression="zlib", complevel=1)
    run(*manual_line("h5repack"))
    assert_is_kept(field)


@pytest.mark.parametrize("modules", ["h5py, netCDF4", "netCDF4, h5py"])
def test_two_hdf5_libraries_share_a_process(modules):
    program = f"""
import {modules}
for step in range(3):
    with h5py.File("a.h5", "w") as file:
        file.create_dataset("d", data=[[1.0 * step] * 64] * 64, compression=33000, compression_opts={at_rate(2)})
    with netCDF4.Dataset("a.h5") as file:
        print(file["d"][5, 5])
with h5py.File("a.h5", "w") as file:
    try:
        file.create_dataset("d", (9, 9), "i4", compression=33000)
    except ValueError as error:
        print("f32 or f64" in str(error))
"""
    assert run(sys.executable, "-c", program).stdout.split() == ["0.0", "1.0", "2.0", "True"]
