"""A stencil of one's own and an einsum, on NumPy's arrays."""

import numpy as np
import weft

smooth = weft.kernel("""
kernel smooth(X: T[H,W] wrap) -> (Y: T[H,W]) {
  Y[i,j] = sum[r in -1..2, s in -1..2](X[i+r, j+s]) / 9
}""")

field = np.random.default_rng(1).standard_normal((200, 300))
smoothed = smooth(field)
np.testing.assert_allclose(
    smoothed, sum(np.roll(field, (r, s), (0, 1)) for r in (-1, 0, 1) for s in (-1, 0, 1)) / 9, atol=1e-14
)
np.testing.assert_allclose(weft.einsum("ik,jk->ij", smoothed, field), smoothed @ field.T, atol=1e-11)
print(smooth.explain(field).explanation, "Right", sep="\n")
