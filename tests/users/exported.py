"""Kernels with seeded inputs and the interpreter's outputs, and a C program that calls an emitted launcher on them."""

import re
from pathlib import Path

import numpy as np
from conftest import ROOT, defines, run, weft

HERE = Path(__file__).parent
FILES = [HERE / "exported.weft", *sorted((ROOT / "kernels").glob("*.weft"))]
DTYPES = {"bool": np.dtype(bool)} | {f"{k}{b}": np.dtype(f"{k}{b // 8}") for k in "iuf" for b in (16, 32, 64)}
DTYPES |= {"i8": np.dtype("i1"), "u8": np.dtype("u1"), "c128": np.dtype("c16")}

CASES = {
    "gemm": {"T": "f16", "M": 70, "N": 72, "K": 40},
    "gemm_update": {"T": "f64", "M": 5, "N": 7, "K": 9},
    "bmm": {"T": "f32", "P": 3, "M": 17, "N": 5, "K": 33},
    "dot": {"T": "f32", "N": 2500},
    "minplus": {"T": "i32", "M": 5, "N": 7, "K": 9},
    "transpose": {"T": "u8", "M": 33, "N": 47},
    "conv_same": {"T": "f32", "B": 2, "H": 6, "W": 5, "C": 3, "K": 4, "R": 3, "S": 3},
    "conv_stride2": {"T": "f32", "B": 2, "H": 8, "W": 9, "C": 3, "K": 4, "R": 3, "S": 3},
    "linear_gelu": {"T": "f32", "M": 9, "N": 11, "K": 13},
    "layernorm": {"T": "f32", "M": 7, "N": 65},
    "attention": {"T": "f32", "B": 2, "S": 19, "D": 8},
    "nearest": {"T": "f32", "N": 21, "K": 6, "D": 3},
    "heat3d": {"T": "f64", "D": 5, "H": 6, "W": 7},
    "contrast": {"H": 5, "W": 6},
    "edges": {"H": 6, "W": 5},
    "pool": {"H": 7, "W": 9},
    "relax": {"H": 7, "W": 9},
    "integers": {"N": 300},
    "floats": {"N": 100},
    "library": {"N": 50},
    "long_sums": {"M": 4, "K": 9000},
}


def file_of(name):
    return next(path for path in FILES if f"kernel {name}(" in path.read_text())


class Case:
    """`values` has the inputs, and zeros for the other outputs, in the kernel's order."""

    def __init__(self, folder, name, bindings, most_integer=40):
        self.folder, self.name, self.bindings = folder, name, bindings
        inputs, outputs = re.search(rf"kernel {name}\((.*)\) -> \((.*)\) {{", file_of(name).read_text()).groups()
        self.outputs = re.findall(r"(?:^|, )(\w+)", re.sub(r"\[.*?]", "", outputs))
        self.inputs, self.values = [], {}
        rng = np.random.default_rng(7)
        for text in (inputs, outputs):
            for param, kind, dims in re.findall(r"(\w+): (\w+)(?:\[(.*?)])?", text):
                shape = eval(f"[{dims.replace('/', '//')}]", dict(bindings))
                dtype = DTYPES[bindings.get(kind, kind)]
                least = -most_integer if most_integer == 40 else 0
                drawn = rng.normal(size=shape) if dtype.kind == "f" else rng.integers(least, most_integer, shape)
                drawn = drawn * np.exp(1j * rng.normal(size=shape)) / 40 if dtype.kind == "c" else drawn
                drawn = drawn % 2 if dtype.kind == "b" else drawn
                self.values[param] = np.asarray(drawn * (text is inputs)).astype(dtype)
                self.inputs += [param] * (text is inputs)

    def is_scalar(self, param):
        return self.values[param].ndim == 0 and param not in self.outputs

    def emit(self, form, *words):
        dynamic = words[words.index("--dynamic") + 1].split(",") if "--dynamic" in words else []
        bound = defines(**{name: value for name, value in self.bindings.items() if name not in dynamic})
        return weft(
            "emit", file_of(self.name), self.name, "--to", form, "-o", self.folder, *bound, *words
        ).stdout.split()

    def assert_right(self, got):
        words = []
        for param in self.inputs:
            np.save(self.folder / f"{param}.npy", self.values[param])
            words.append(f"{param}={self.values[param].item() if self.is_scalar(param) else f'{param}.npy'}")
        words += [word for param in self.outputs for word in ("-o", f"{param}=want_{param}.npy")]
        weft(
            "run", file_of(self.name), self.name, "--target", "ref", *defines(**self.bindings), *words, cwd=self.folder
        )
        for param in self.outputs:
            want = np.load(self.folder / f"want_{param}.npy")
            if want.dtype.kind in "fc":
                tolerance = {2: 2e-3, 4: 3e-5, 8: 1e-12}[want.real.itemsize]
                np.testing.assert_allclose(got[param].reshape(want.shape), want, rtol=tolerance, atol=tolerance)
            else:
                np.testing.assert_array_equal(got[param].reshape(want.shape), want)

    def write_caller(self, sizes=()):
        arguments, lines = [], []
        for param, value in self.values.items():
            value.tofile(self.folder / f"{param}.bin")
            parts = [value.real, value.imag] if value.dtype.kind == "c" else [value]
            arguments += [repr(part.item()) for part in parts] if self.is_scalar(param) else [f"arg_{param}"]
            lines += [f'memory arg_{param} = load("{param}.bin", {value.nbytes});'] * (not self.is_scalar(param))
        lines.append(f"memory workspace = load(NULL, renamed_workspace_bytes({', '.join(map(str, sizes))}));")
        lines.append(f"LAUNCH({', '.join([*arguments, *map(str, sizes), 'workspace'])});")
        lines += [f'save("{param}.bin", arg_{param}, {self.values[param].nbytes});' for param in self.outputs]
        body = "\n".join(lines)
        (self.folder / "main.c").write_text(
            f'#include "renamed.h"\n#include "caller.h"\nint main(void) {{\n{body}\n}}\n'
        )
        return [self.folder / "main.c", f"-I{HERE}", "-o", self.folder / "main"]

    def assert_caller_is_right(self):
        run(self.folder / "main", cwd=self.folder)
        self.assert_right({p: np.fromfile(self.folder / f"{p}.bin", self.values[p].dtype) for p in self.outputs})
