"""The HDF5 filter, under three builds of HDF5: h5py's, the serial tools', and the parallel one."""

import os
import shutil

import numpy as np
import pytest
from conftest import BUILD, psnr, run, shared, waves
from weft import bwc

h5py = pytest.importorskip("h5py")
FILTER = 33000


def at_rate(rate):
    return (2, *[0] * 11, int(np.float32(rate).view(np.uint32)))


def write(field, chunks, values):
    with h5py.File("a.h5", "w") as file:
        file.create_dataset("field", data=field, chunks=chunks, compression=FILTER, compression_opts=values)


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


@pytest.mark.parametrize("chunks", [(4, 4, 4), (1, 1, 9), (2, 1, 1)])
def test_tiny_and_partial_chunks_work(chunks):
    field = waves(5, 6, 9, dtype="f8")
    write(field, chunks, at_rate(2))
    assert psnr(field, read()[0]) > 80


def test_refuses_integers_and_reports_damage():
    with pytest.raises((ValueError, OSError), match="f32 or f64"):
        write(np.arange(99), (9,), at_rate(2))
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
    repack = shutil.which("h5repack") or pytest.skip("there is no h5repack")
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
