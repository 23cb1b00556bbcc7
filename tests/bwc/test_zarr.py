"""The codecs for Zarr's formats 3 and 2, alone and under xarray and Dask."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest
from conftest import MODES, assert_meets, manual_block, run_python, waves
from weft import ArgumentError, FormatError, bwc

zarr = pytest.importorskip("zarr", minversion="3.1")
FORMATS = pytest.mark.parametrize("version", [3, 2])


def encoding(version, mode):
    if version == 2:
        return {"compressors": bwc.numcodecs(**mode)}
    return {"serializer": bwc.zarr(**mode), "compressors": None}


def create(version, mode, shape, chunks, dtype="f4", **options):
    options |= encoding(version, mode)
    return zarr.create_array("a.zarr", shape=shape, chunks=chunks, dtype=dtype, zarr_format=version, **options)


def chunk_files(folder="a.zarr"):
    return [path for path in Path(folder).rglob("[0-9]*") if path.is_file()]


def stored_bytes(folder="a.zarr"):
    return sum(path.stat().st_size for path in chunk_files(folder))


@FORMATS
@pytest.mark.parametrize("fast", [False, True])
@pytest.mark.parametrize("mode", MODES, ids=str)
def test_every_mode(version, mode, fast):
    field = waves(20, 50, 60) + 280
    field[3, 4, 5:9] = np.nan
    create(version, mode | {"fast": fast}, field.shape, (16, 32, 64))[...] = field
    assert_meets(mode, field, zarr.open_array("a.zarr")[...])
    assert stored_bytes() < field.nbytes * (0.6 if not mode else 0.3 if "rate" in mode else 0.1)
    assert bwc.header(chunk_files()[0].read_bytes()).fast == fast


@FORMATS
@pytest.mark.parametrize("fill", [0, np.nan, -999])
def test_a_bound_holds_for_a_chunk_that_is_written_in_parts(version, fill):
    field, mode = waves(12, 30, 30, dtype="f8") + 280, {"relative_error": 1e-3}
    array = create(version, mode, field.shape, (16, 30, 30), "f8", fill_value=fill)
    for step in range(12):
        array[step] = field[step]
        assert np.array_equal(array[step + 1 :], np.full_like(field[step + 1 :], fill), equal_nan=True)
    array[...] = array[...]
    assert_meets(mode, field, array[...])


@pytest.mark.parametrize(
    ("version", "shape", "chunks", "options"),
    [
        (3, (2, 3, 2, 4, 9, 20), (2, 3, 2, 4, 9, 20), {}),
        (3, (40, 60), (20, 30), {"shards": (40, 60)}),
        (3, (40, 60), (40, 60), {"dtype": ">f8"}),
        (3, (40, 60), (40, 60), {"config": {"order": "F"}}),
        (3, (), (), {}),
        (3, (8, 8), (4, 4), {}),
        (2, (40, 60), (40, 50), {"order": "F"}),
        (2, (3, 5), (1, 1), {}),
    ],
)
def test_any_layout(version, shape, chunks, options):
    field = np.asarray(waves(1, *shape)[0] + 1)
    create(version, {"max_error": 0.01}, shape, chunks, **options)[...] = field
    assert np.abs(zarr.open_array("a.zarr")[...] - field).max() <= 0.01
    assert stored_bytes() <= field.nbytes


def test_the_metadata_is_plain_json():
    codec = bwc.zarr(max_error=np.float32(0.5), fill=np.nan)
    assert pickle.loads(pickle.dumps(codec)) == codec != bwc.zarr(max_error=1)
    create(3, {"max_error": np.float32(0.5), "fill": 0, "fast": True}, (9,), (9,))
    configuration = {"max_error": 0.5, "fill": 0, "fast": True}
    assert json.loads(Path("a.zarr/zarr.json").read_text())["codecs"] == [
        {"name": "weft.bwc", "configuration": configuration}
    ]
    assert bwc.numcodecs(2).get_config() == {"id": "weft.bwc", "rate": 2}


def test_nonsense_and_damage_are_errors():
    with pytest.raises(ArgumentError, match="only one of"):
        bwc.zarr(2, psnr=40)
    for options in ({}, {"shards": (9,)}):
        with pytest.raises(ArgumentError, match="float32 or float64"):
            create(3, {}, (9,), (9,), "i4", **options)
    for wrong in (b"bytes", np.ones(9, ">f4")):
        with pytest.raises(ArgumentError, match="float32 or float64"):
            bwc.numcodecs().encode(wrong)
    create(3, {}, (40, 40), (40, 40))[...] = waves(40, 40)
    (chunk,) = chunk_files()
    for damaged in (chunk.read_bytes()[:-4] + b"1234", chunk.read_bytes()[4:]):
        chunk.write_bytes(damaged)
        with pytest.raises(FormatError, match="damaged"):
            zarr.open_array("a.zarr")[...]


def test_the_manuals_recipes_and_a_reader_that_does_not_import_weft():
    pytest.importorskip("xarray")
    field = waves(20, 50, 60)
    field[:, :9] = np.nan
    np.save("v.npy", field)
    given = (
        "import numpy, weft, xarray, zarr\nv = numpy.load('v.npy')\ndata = xarray.Dataset({'v': (tuple('zyx'), v)})\n"
    )
    run_python(given + manual_block("to_zarr("))
    run_python(
        "import numpy, xarray, zarr\n"
        "stores = [xarray.open_zarr(name, chunks=None).v for name in ('data.zarr', 'old.zarr')]\n"
        "numpy.save('back.npy', [zarr.open('v.zarr')[...], *stores])"
    )
    for name, back in zip(("v.zarr", "data.zarr", "old.zarr"), np.load("back.npy"), strict=True):
        assert_meets({"max_error": 0.01}, field, back)
        assert stored_bytes(name) < field.nbytes / 10


def test_dasks_workers_write_and_read():
    xarray, distributed = pytest.importorskip("xarray"), pytest.importorskip("distributed")
    field, mode = waves(16, 40, 50), {"relative_error": 1e-3}
    data = xarray.Dataset({"v": (tuple("zyx"), field)}).chunk(z=4)
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "worker_dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=2, local_directory=".", **loopback) as cluster,
        distributed.Client(cluster),
    ):
        for version in (3, 2):
            path = Path(f"{version}.zarr").resolve()
            data.to_zarr(path, zarr_format=version, consolidated=False, encoding={"v": encoding(version, mode)})
            assert_meets(mode, field, xarray.open_zarr(path, consolidated=False).v.compute().values)
            assert len(chunk_files(path)) == 4
            assert stored_bytes(path) < field.nbytes / 8
