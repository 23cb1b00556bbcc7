"""weft.bwc."""

import os

import numpy as np
import pytest
import weft
from conftest import psnr, run_python, shared, waves
from weft import bwc

# Upstream's bytes and PSNR when it is asked for 0.5, 1, 2 and 4 bits a value.
UPSTREAM = {
    "turb_wmag": {46687: 41.7, 93310: 46.5, 187913: 53.6, 375272: 65.2},
    "vorticity": {41701: 45.1, 82375: 49.8, 167334: 57.3, 335605: 69.5},
    "tas_europe": {10495: 48.0, 21221: 55.0, 43015: 64.7, 86599: 78.2},
    "atm_temp_4d": {18264: 51.7, 36691: 58.1, 72945: 68.0, 147222: 83.4},
    "ocean_temp_masked": {80629: 41.3, 161494: 49.2, 323717: 62.0, 647013: 81.6},
}


@pytest.mark.parametrize("name", UPSTREAM)
@pytest.mark.parametrize(("fast", "loss"), [(False, 0.2), (True, 2)])
def test_quality_is_near_upstreams_at_its_size(name, fast, loss):
    field = np.load(shared(f"fields/{name}.npy"))
    valid = field != np.float32(-1e10)
    for size, quality in UPSTREAM[name].items():
        stream = bwc.compress(field, 8 * size / field.size, fast=fast, fill=None if valid.all() else -1e10)
        back = bwc.decompress(stream)
        assert 0.98 * size <= len(stream) <= size
        assert np.array_equal(back[~valid], field[~valid])
        assert psnr(field[valid], back[valid]) >= quality - loss


def test_centred_decoding_improves_upstreams_stream():
    field = np.load(shared("bwc/golden/3d_f32_layers.in.npy"))
    stream = shared("bwc/golden/3d_f32_layers.bwc").read_bytes()
    assert psnr(field, bwc.decompress(stream, centred=True)) > psnr(field, bwc.decompress(stream)) + 0.05


def test_settings_are_in_the_arrays_order():
    field = waves(3, 40, 70, dtype="f8")
    stream = bwc.compress(field, [1, 4], parameters=True, tile=(0, 32), levels=(2, 3), aux=b"a\0b", comment=b"c")
    header = bwc.header(stream)
    assert header == ((3, 40, 70), "f8", 3, (1, 4), None, None, False, (2, 3), (40, 32), True, b"a\0b", b"c")
    whole = bwc.decompress(stream)
    assert np.array_equal(bwc.decompress(bytearray(stream), region=np.s_[5:9, -20:]), whole[:, 5:9, -20:])
    assert psnr(field, bwc.decompress(stream, layers=1)) < psnr(field, whole) - 10
    assert bwc.decompress(stream, reduce=3).shape == (3, 10, 9)


def test_takes_views_and_other_byte_orders():
    field = waves(30, 40)
    assert bwc.compress(field.T.astype(">f4"), max_error=0.01) == bwc.compress(field.T.copy(), max_error=0.01)
    room, out = np.empty(5000, np.uint8), np.empty_like(field)
    assert bwc.decompress(bwc.compress(field, max_error=0.01, out=room), out=out) is out
    assert np.abs(out - field).max() <= 0.01


def test_the_ocean_needs_no_declared_fill():
    field = np.load(shared("fields/ocean_temp_masked.npy"))
    valid = field != np.float32(-1e10)
    found, declared = (bwc.decompress(bwc.compress(field, 1, fill=fill)) for fill in (None, -1e10))
    assert np.array_equal(found[~valid], field[~valid])
    assert psnr(field[valid], found[valid]) > psnr(field[valid], declared[valid]) - 0.05


def test_a_masked_array_keeps_its_mask():
    field = np.ma.masked_greater(waves(40, 50), 1)
    field.fill_value = 0.25
    for fill, expected in ((None, 0.25), (-7, -7)):
        stream = bwc.compress(field, 6, fill=fill)
        assert bwc.header(stream).fill == expected
        assert np.array_equal(bwc.decompress(stream) == expected, field.mask)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("fast", [False, True])
def test_lossless_streams_are_smaller_than_their_fields(dtype, fast):
    smooth = waves(8, 40, 50, dtype="f8")
    noise = np.random.default_rng(2).normal(size=smooth.shape)
    wide = [np.exp(3 * noise), 10 ** (6 * smooth), noise * 10 ** (3 * smooth)]
    for field in (noise, *wide, np.maximum(smooth, 0), np.round(noise), smooth > 0, noise * (noise > 2)):
        stream = bwc.compress(field.astype(dtype), fast=fast)
        assert bwc.decompress(stream).tobytes() == field.astype(dtype).tobytes()
        assert len(stream) < field.astype(dtype).nbytes


@pytest.mark.parametrize("name", UPSTREAM)
def test_lossless_streams_of_real_fields_are_smaller_than_zstds(name):
    field, zstd = np.load(shared(f"fields/{name}.npy"))[:12], pytest.importorskip("numcodecs").Zstd(3)
    theirs = len(zstd.encode(field.reshape(-1, 1).view("u1").T.copy()))
    for fast in (False, True):
        stream = bwc.compress(field, fast=fast)
        assert len(stream) < theirs
        assert bwc.decompress(stream).tobytes() == field.tobytes()


def test_a_relative_bound_and_a_psnr_are_of_the_valid_values():
    field = np.ma.masked_greater(waves(40, 50) + 280, 281)
    bound = 1e-3 * np.ptp(field.compressed())
    stream = bwc.compress(field, relative_error=1e-3)
    assert bwc.header(stream).max_error == pytest.approx(bound)
    assert np.abs(bwc.decompress(stream) - field).max() <= bound
    stream = bwc.compress(field, psnr=55)
    assert bwc.header(stream).rates == pytest.approx([8 * len(stream) / field.size])
    assert 55 <= psnr(field.compressed(), bwc.decompress(stream)[~field.mask]) < 55.5


def test_the_package_needs_only_numpy():
    others = "h5py", "netCDF4", "zarr", "numcodecs"
    program = f"import sys; sys.modules.update(dict.fromkeys({others})); import weft; print(*weft.bwc.hdf5(2))"
    assert run_python(program).split() == ["compression", "compression_opts"]


def test_errors_are_exceptions():
    field = waves(30, 40)
    stream = bwc.compress(field, 4)
    with pytest.raises(weft.FormatError, match="truncated"):
        bwc.decompress(stream[:-1])
    for message, wrong in {
        "f32 or f64": lambda: bwc.compress(np.arange(99)),
        "none of them empty": lambda: bwc.compress(field[:0]),
        "no array": lambda: bwc.compress([1.0]),
        "only one of": lambda: bwc.compress(field, 2, relative_error=0),
        "above 0": lambda: bwc.compress(field, psnr=0),
        "from 0 to 1": lambda: bwc.hdf5(relative_error=-1),
        "cannot hold": lambda: bwc.hdf5(max_error=1e-60),
        "tile takes": lambda: bwc.compress(field, tile=(1, 2, 3)),
        "has a step": lambda: bwc.decompress(stream, region=np.s_[::2]),
        "out must be": lambda: bwc.decompress(stream, out=np.empty((30, 40))),
        "contiguous": lambda: bwc.decompress(stream, out=np.empty((40, 30), "f4").T),
    }.items():
        with pytest.raises(weft.ArgumentError, match=message):
            wrong()


@pytest.mark.parametrize("fast", [False, True])
def test_tensors_stay_on_the_gpu(fast):
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available() and not os.environ.get("WEFT_REQUIRE_GPU"):
        pytest.skip("there is no GPU")
    field = waves(150, 300, 520)
    expected = bwc.compress(field, 2, fast=fast)
    with torch.cuda.stream(torch.cuda.Stream()):
        tensor = torch.from_numpy(field).cuda()
        stream = bwc.compress(tensor, 2, fast=fast, out=torch.empty(field.size, dtype=torch.uint8, device="cuda"))
        back = bwc.decompress(stream, out=torch.empty_like(tensor))
        assert stream.cpu().numpy().tobytes() == expected
        assert np.array_equal(back.cpu().numpy(), bwc.decompress(expected))
