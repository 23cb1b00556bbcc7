/-! # The laws of tiles and layouts, for all sizes -/

namespace Weft.Laws

/-- The tiles that an axis needs. -/
def tiles (length tile : Int) : Int := (length + tile - 1) / tile

/-- A tile starts inside the axis just if it is among those that are launched. -/
theorem tile_is_launched {n t q : Int} (ht : 0 < t) : q < tiles n t ↔ q * t < n := by
  have := @Int.le_ediv_iff_mul_le (q + 1) (n + t - 1) t ht
  rw [Int.add_mul] at this; unfold tiles; omega

/-- Each point of an axis lies in a tile. Likewise, blocks that stride through the tiles reach each of them. -/
theorem tiles_cover {n t i : Int} (ht : 0 < t) (hi : i ∈ [0, n)) :
    i / t ∈ [0, tiles n t) ∧ i % t ∈ [0, t) ∧ i / t * t + i % t = i :=
  ⟨⟨Int.ediv_nonneg hi.1 (by omega), (tile_is_launched ht).2 (by have := @Int.ediv_mul_le i t; omega)⟩,
    ⟨Int.emod_nonneg i (by omega), Int.emod_lt_of_pos i ht⟩, Int.ediv_mul_add_emod i t⟩

/-- The simplifier takes a tile's number and the place in it back out of their sum. -/
theorem tile_and_place {t q r : Int} (hr : r ∈ [0, t)) : (q * t + r) / t = q ∧ (q * t + r) % t = r :=
  (Int.ediv_emod_unique (by omega)).2 ⟨by rw [Int.mul_comm]; omega, hr⟩

/-- No point lies in two tiles, or twice in one. -/
theorem tiles_apart {t q r q' r' : Int} (hr : r ∈ [0, t)) (hr' : r' ∈ [0, t)) (h : q * t + r = q' * t + r') :
    q = q' ∧ r = r' := by
  have a := tile_and_place (q := q) hr; have b := tile_and_place (q := q') hr'
  rw [h] at a; exact ⟨a.1.symm.trans b.1, a.2.symm.trans b.2⟩

/-- Whole tiles need no guard. -/
theorem whole_tile_inside {count t q r : Int} (hq : q ∈ [0, count)) (hr : r ∈ [0, t)) :
    q * t + r ∈ [0, count * t) := by
  have := @Int.mul_nonneg q t; have := @Int.mul_le_mul_of_nonneg_right (q + 1) count t
  rw [Int.add_mul] at this; omega

/-- A group of rows of tiles may be walked by columns: that stays in the group, and takes no tile twice. -/
theorem group_by_columns {rows columns k : Int} (hr : 0 < rows) (hk : k ∈ [0, columns * rows)) :
    k % rows ∈ [0, rows) ∧ k / rows ∈ [0, columns) ∧ k / rows * rows + k % rows = k :=
  have ⟨column, row, sum⟩ := tiles_cover hr hk
  ⟨row, ⟨column.1, Int.ediv_lt_of_lt_mul hr hk.2⟩, sum⟩

/-- Vectors stay inside a row and cover it, if the last one steps back to be whole. -/
theorem step_back {n v i : Int} (hv : v ∈ [1, n + 1)) (hi : i ∈ [0, n)) :
    let start := min (i / v * v) (n - v); 0 ≤ start ∧ start + v ≤ n ∧ i ∈ [start, start + v) := by
  have ⟨q, _, _⟩ := tiles_cover (t := v) (by omega) hi
  have := Int.mul_nonneg q.1 (show 0 ≤ v by omega)
  dsimp only; omega

/-- A tile's reads, at any step and with any halo, lie in the window that is kept for it. -/
theorem window_holds {t r step d least most : Int} (hr : r ∈ [0, t)) (hs : 0 ≤ step) (hd : d ∈ [least, most + 1)) :
    r * step + d - least ∈ [0, (t - 1) * step + most - least + 1) := by
  have := Int.mul_nonneg hr.1 hs; have := @Int.mul_le_mul_of_nonneg_right r (t - 1) step
  omega

/-- Equal shares of a loop follow one another from its start to its end, as in split-K and stream-K. -/
theorem shares_abut {n parts k : Int} (hn : 0 ≤ n) (hp : 0 < parts) :
    0 * n / parts = 0 ∧ k * n / parts ≤ (k + 1) * n / parts ∧ parts * n / parts = n :=
  ⟨by simp, Int.ediv_le_ediv hp (Int.mul_le_mul_of_nonneg_right (by omega) hn), Int.mul_ediv_cancel_left n (by omega)⟩

/-! A layout is a number in a mixed radix, with the lowest digit first. Its digits are an array's subscripts, or the
element, lane, repeat and warp that hold a point of a tile. -/

def size : List Int → Int
  | [] => 1
  | n :: dims => size dims * n

def offset : List Int → List Int → Int
  | n :: dims, i :: is => offset dims is * n + i
  | _, _ => 0

inductive Inside : List Int → List Int → Prop
  | nil : Inside [] []
  | cons {n i dims is} : i ∈ [0, n) → Inside dims is → Inside (n :: dims) (i :: is)

/-- An offset lies in its array. So it fits 32 bits if the array has at most 2^31 elements. -/
theorem offset_inside {dims is} (h : Inside dims is) : offset dims is ∈ [0, size dims) := by
  induction h with
  | nil => decide
  | cons hi _ ih => exact whole_tile_inside ih hi

theorem offsets_apart {dims is js} (h : Inside dims is) (h' : Inside dims js)
    (same : offset dims is = offset dims js) : is = js := by
  induction h generalizing js with
  | nil => cases h'; rfl
  | cons hi _ ih => cases h' with
    | cons hj h' => have ⟨high, low⟩ := tiles_apart hi hj same; rw [low, ih h' high]

theorem offsets_cover {dims : List Int} (positive : ∀ n ∈ dims, 0 < n) {e : Int} (he : e ∈ [0, size dims)) :
    ∃ is, Inside dims is ∧ offset dims is = e := by
  induction dims generalizing e with
  | nil => exact ⟨[], .nil, by simp only [size, offset] at *; omega⟩
  | cons n dims ih =>
    have hn := positive n List.mem_cons_self
    have ⟨q, r, sum⟩ := tiles_cover hn he
    have ⟨is, inside, high⟩ := ih (fun n h => positive n (List.mem_cons_of_mem _ h))
      ⟨q.1, Int.ediv_lt_of_lt_mul hn he.2⟩
    exact ⟨e % n :: is, .cons r inside, by rw [offset, high, sum]⟩

/-- The digits may stand in any order, as when a tile is transposed: they fill the same room. -/
theorem size_of_permuted {dims dims' : List Int} (h : dims.Perm dims') : size dims = size dims' := by
  induction h <;> simp_all [size, Int.mul_right_comm]

/-- Rows may be padded. Their elements are then inside the padded array, where the laws above hold. -/
theorem padded_inside {n pitch dims is} (h : Inside (n :: dims) is) (room : n ≤ pitch) : Inside (pitch :: dims) is := by
  cases h with | cons hi h => exact .cons (by omega) h

/-- A vector is aligned if its row's pitch and its place in the row are multiples of its length. -/
theorem vector_aligned {v row pitch place : Int} (hp : v ∣ pitch) (hv : v ∣ place) : (row * pitch + place) % v = 0 :=
  Int.emod_eq_zero_of_dvd (Int.dvd_add (Int.dvd_trans hp (Int.dvd_mul_left ..)) hv)

/-- A swizzle permutes the 2^k pieces of a row: it stays among them, and undoes itself. -/
theorem swizzle_permutes {k piece : Nat} (row : Nat) (h : piece < 2 ^ k) :
    piece ^^^ row % 2 ^ k < 2 ^ k ∧ (piece ^^^ row % 2 ^ k) ^^^ row % 2 ^ k = piece :=
  ⟨Nat.xor_lt_two_pow h (Nat.mod_lt _ (Nat.two_pow_pos k)), by rw [Nat.xor_assoc, Nat.xor_self, Nat.xor_zero]⟩

/-- The boundary modes `clamp`, `wrap` and `mirror` lead into the axis. -/
theorem edges_inside {n : Int} (i : Int) (hn : 0 < n) : let period := max ((n - 1) * 2) 1
    max (min i (n - 1)) 0 ∈ [0, n) ∧ i % n ∈ [0, n) ∧ min (i % period) (period - i % period) ∈ [0, n) := by
  intro period
  have := @Int.emod_nonneg i n; have := Int.emod_lt_of_pos i hn
  have := @Int.emod_nonneg i period; have := @Int.emod_lt_of_pos i period
  omega

end Weft.Laws
