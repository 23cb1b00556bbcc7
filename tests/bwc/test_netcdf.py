"""The HDF5 filter on netCDF files, through h5repack, nccopy and netCDF4."""

import re
import sys

import numpy as np
import pytest
from conftest import ROOT, at_rate, psnr, run, tool, waves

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


def manual_line(command):
    line = re.search(f"^{command} (.*?) *(#.*)?$", (ROOT / "docs" / "bwc.md").read_text(), re.M)[1]
    return tool(command), *line.split()


@pytest.mark.parametrize("command", ["h5repack", "nccopy"])
@pytest.mark.parametrize(("fill", "dtype"), [(None, "f4"), (-1e10, "f8"), (-999, "f4")])
def test_the_manuals_lines(command, fill, dtype):
    field = save(fill, dtype)
    run(*manual_line(command))
    assert_is_kept(field)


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
