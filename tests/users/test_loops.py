"""`for`, `while` and `if`, beside the same steps in NumPy."""

import numpy as np
import pytest
from conftest import normal, outputs_of

TARGETS = ["ref"]


def run(target, tmp_path, source, *options, **inputs):
    return outputs_of(target, tmp_path, source, *options, **inputs)


@pytest.mark.parametrize("target", TARGETS)
def test_blocks_nest(tmp_path, target):
    source = """kernel k(X: f64[N], counts: i32[2], start: i32) -> (Y: f64[N], n: i64, s: f64) {
      Y = X
      var total = 0
      for t in reverse(1..N) {
        for u in t..min(t + 2, N) { Y[u-1] += Y[u] / 4 }
        if t % 3 == 0 { total = total + Y[t] } else if Y[t] > 0 { total -= 1 }
        else { Y[i in 0..t] = Y[t-1-i] }
      }
      var left = start
      n = 0
      for round in counts[0]..counts[1] {
        while left % 7 != round {
          left = (5 * left + 3) % 64
          n += 1
        }
      }
      if sum[i](Y[i]) > 100 { s = 0 } else { s = total }
    }"""
    x = normal(11, dtype=np.float64)
    found = run(target, tmp_path, source, X=x, counts=np.int32([2, 4]), start=np.int32(27))
    y, total, left, n = x.copy(), 0, 27, 0
    for t in range(10, 0, -1):
        for u in range(t, min(t + 2, 11)):
            y[u - 1] += y[u] / 4
        if t % 3 == 0:
            total += y[t]
        elif y[t] > 0:
            total -= 1
        else:
            y[:t] = y[:t][::-1].copy()
    for goal in (2, 3):
        while left % 7 != goal:
            left, n = (5 * left + 3) % 64, n + 1
            assert n < 1000
    np.testing.assert_allclose(found["Y"], y)
    np.testing.assert_allclose(found["s"], total)
    assert found["n"] == n
