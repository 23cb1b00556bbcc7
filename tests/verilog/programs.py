"""Random programs that hardware can be made for. `python3 programs.py SEED` prints one."""

import random
import sys

INTEGERS = ["u8", "i8", "u16", "i16", "i32", "u32", "i64", "u64", "bool"]
MODES = ["zero", "pad(3)", "clamp", "mirror", "wrap"]
BINARY = ["+", "+", "-", "-", "*", "&", "|", "^", "<", "<=", "==", "!=", "/", "%", ">>", "<<"]


class Stencils:
    """Statements over one grid. Integers may do anything; floats keep to what is rounded in one way only."""

    def __init__(self, rng):
        self.rng = rng
        self.dims = [rng.randint(1, 5) for _ in range(rng.choice([0, 1, 1, 1, 2]))] + [rng.choice([1, 2, 5, 7, 12, 41])]
        self.dims += [3] * (len(self.dims) == 2 and rng.random() < 0.2)
        self.names = self.indices = list("zyx"[-len(self.dims) :])
        self.arrays = {}  # The dim of each of its axes. The inputs, A and B, have boundary modes.
        self.loops = 0

    def read(self, windows):
        name = self.rng.choice(list(self.arrays))
        subscripts = []
        for axis, dim in self.arrays[name].items():
            at = self.indices[axis]
            if self.rng.random() < 0.05:
                at = str(self.rng.randrange(dim))
            elif windows and self.rng.random() < 0.5:
                at += "+" + self.rng.choice(windows)
            elif self.rng.random() < 0.5:
                at += f"{self.rng.randint(-2, 2):+}"
            if name not in "AB":
                at = f"({at}) % {dim}" if axis and self.rng.random() < 0.3 else f"clamp({at}, 0, {dim - 1})"
            subscripts.append(at)
        return f"{name}[{', '.join(subscripts)}]"

    def shape(self):
        """Most arrays have the grid's. Others lack axes, or are longer or shorter."""
        if self.rng.random() < 0.6:
            return dict(enumerate(self.dims))
        axes = [axis for axis in range(len(self.dims)) if self.rng.random() < 0.7] or [0]
        return {axis: max(self.dims[axis] + self.rng.randint(-2, 2), 1) for axis in axes}

    def reduction(self, depth, windows):
        self.loops += 1
        index, kind = f"r{self.loops}", self.rng.choice(["sum", "sum", "max", "min", "prod", "argmax", "argmin"])
        if windows or self.rng.random() < 0.6:
            start = self.rng.randint(-2, 0)
            return f"{kind}[{index} in {start}..{self.rng.randint(1, 2)}]({self.term(depth, [*windows, index])})"
        axis, outer = self.rng.randrange(len(self.dims)), self.indices
        self.indices = [index if k == axis else name for k, name in enumerate(outer)]
        term = self.term(min(depth, 1), [])
        self.indices = outer
        return f"{kind}[{index} in {self.rng.randrange(2)}..{self.dims[axis]}]({term})"

    def term(self, depth, windows):
        rng = self.rng
        if depth == 0 or rng.random() < 0.1:
            return self.read(windows) if rng.random() < 0.85 else rng.choice([*self.indices, "s"])
        kind = rng.choice(["binary"] * 4 + ["constant"] * 3 + ["loop"] * 2 + ["call", "cast", "choice", "float"])
        if kind == "loop":
            return self.reduction(depth - 1, windows)
        a, b = self.term(depth - 1, windows), self.term(depth - 1, windows)
        constant = rng.choice([1, 2, 3, 4, 7, 9, 25, -1, -6, 255, 1000003, 2**31, 2**40 + 1])
        return {
            "binary": f"({a} {rng.choice(BINARY)} {b})",
            "constant": f"({a} {rng.choice(BINARY)} {constant})",
            "call": rng.choice([f"abs({a})", f"min({a}, {b})", f"max({a}, {b})", f"popcount({a})", f"~{a}", f"(-{a})"]),
            "cast": f"{rng.choice(INTEGERS)}({a})",
            "choice": f"({rng.choice(self.indices)} > 1 && {a} > 9 ? {b} : {self.read(windows)})",
            "float": f"{rng.choice(INTEGERS)}(f32({a}) {rng.choice('+-*/<')} f32({b}))",
        }[kind]

    def statement(self, name, shape, start):
        self.indices = [index if axis in shape else "0" for axis, index in enumerate(self.names)]
        ranges = ", ".join(f"{self.names[axis]} in {start}..{dim}" for axis, dim in shape.items())
        line = f"{'let ' * name.islower()}{name}[{ranges}] = {self.term(self.rng.randint(1, 3), [])}"
        self.arrays[name] = shape
        return line

    def program(self):
        rng, inputs, outputs, lines = self.rng, [], [], []
        for name in "AB"[: rng.randint(1, 2)]:
            shape = self.arrays[name] = self.shape() if inputs else dict(enumerate(self.dims))
            modes = ", ".join(rng.choice(MODES[: None if axis and not inputs else -1]) for axis in shape)
            inputs.append(f"{name}: {rng.choice(INTEGERS[:5] * 3 + INTEGERS)}{list(shape.values())} ({modes})")
        for name in [name for name in "tuYA" if rng.random() < 0.4] + ["Z"]:
            shape = self.arrays.get(name) or self.shape()
            lines.append(self.statement(name, shape, rng.randrange(2) if name == "A" else 0))
            if name.isupper():
                outputs.append("A" if name == "A" else f"{name}: {rng.choice(INTEGERS)}{list(shape.values())}")
        body = "\n  ".join(lines)
        return f"kernel k({', '.join(inputs)}, s: i8) -> ({', '.join(outputs)}) {{\n  {body}\n}}\n"


def product(rng):
    m, n, k = (rng.choice([1, 2, 3, 5, 8, 13]) for _ in range(3))
    batch = rng.choice([0, 0, 1, 2, 3])
    dim, index = (f"{batch},", "p,") if batch else ("", "")
    own_dim, own_index = (dim, index) if rng.random() < 0.5 else ("", "")
    shape, subscripts = (f"{k},{n}", "k,j") if rng.random() < 0.5 else (f"{n},{k}", "j,k")
    term = rng.choice(["{} * {}", "{} * {}", "{} + {}", "abs({} - {})", "popcount({} ^ {})"])
    term = term.format(f"A[{index}i,k]", f"B[{own_index}{subscripts}]")
    epilogue = rng.choice(["", "", " + bias[j]", f" - R[{index}i,j]"])
    types = [rng.choice(INTEGERS[:5]) for _ in range(2)]
    inputs = f"A: {types[0]}[{dim}{m},{k}], B: {types[1]}[{own_dim}{shape}], bias: i16[{n}], R: u8[{dim}{m},{n}]"
    loop = rng.choice(["sum", "sum", "min", "argmax"])
    return f"kernel k({inputs}) -> (Z: i32[{dim}{m},{n}]) {{\n  Z[{index}i,j] = {loop}[k]({term}){epilogue}\n}}\n"


def program(seed):
    """Its text, and a number of lanes."""
    rng = random.Random(seed)
    return product(rng) if seed % 4 == 3 else Stencils(rng).program(), rng.choice([1, 1, 2, 3, 4, 8])


if __name__ == "__main__":
    print(*program(int(sys.argv[1])), sep="# lanes: ")
