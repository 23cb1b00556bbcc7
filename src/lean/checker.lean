import Lean.Elab.Term

set_option linter.all false
set_option maxRecDepth 100000

namespace Weft

/-! ## Notation -/

notation:50 (name := within) x:51 " ∈ " "[" lo ", " hi ")" => lo ≤ x ∧ x < hi

/-- Bits are those of two's complement, of any width. `-[n+1]` is the complement of `n`. -/
def bitAnd : Int → Int → Int
  | .ofNat a, .ofNat b => .ofNat (a &&& b)
  | .ofNat a, .negSucc b | .negSucc b, .ofNat a => .ofNat (a &&& (a ^^^ b))
  | .negSucc a, .negSucc b => .negSucc (a ||| b)
def bitOr (a b : Int) : Int := -1 - bitAnd (-1 - a) (-1 - b)
def bitXor : Int → Int → Int
  | .ofNat a, .ofNat b | .negSucc a, .negSucc b => .ofNat (a ^^^ b)
  | .ofNat a, .negSucc b | .negSucc a, .ofNat b => .negSucc (a ^^^ b)
def shiftRight (a n : Int) : Int := a / 2 ^ n.toNat

/-! ## Linear forms

The kernel is quick with large natural numbers and with little else. So the coefficients of a linear form are packed
as the digits of one number, and a sum of forms is a sum of numbers. -/

def base : Nat := 0x10000000000000000000000000000000000000000000000000000000000000000

/-- `v` is a combination of the atoms. Its coefficients are the digits of `k`, and at most `w` in size. -/
def Packed : List Int → Int → Int → Int → Prop
  | [], v, k, _ => v = 0 ∧ k = 0
  | x :: xs, v, k, w => ∃ c v' k', -w ≤ c ∧ c ≤ w ∧ Packed xs v' k' w ∧ v = c * x + v' ∧ k = c + base * k'

theorem Packed.zero {w} (h : 0 ≤ w) : ∀ xs, Packed xs 0 0 w
  | [] => ⟨rfl, rfl⟩
  | _ :: xs => ⟨0, 0, 0, by omega, h, zero h xs, by simp, by simp⟩

theorem Packed.mix {xs v k w v' k' w'} (a : Int) (h : Packed xs v k w) (h' : Packed xs v' k' w') :
    Packed xs (a * v + v') (a * k + k') (a.natAbs * w + w') := by
  induction xs generalizing v k v' k' with
  | nil => simp [Packed, h.1, h.2, h'.1, h'.2]
  | cons x xs ih =>
    obtain ⟨c, _, _, lo, hi, h, rfl, rfl⟩ := h
    obtain ⟨c', _, _, _, _, h', rfl, rfl⟩ := h'
    have : ((a * c).natAbs : Int) ≤ a.natAbs * w := by
      rw [Int.natAbs_mul, Int.natCast_mul]; exact Int.mul_le_mul_of_nonneg_left (by omega) (Int.natCast_nonneg _)
    refine ⟨a * c + c', _, _, by omega, by omega, ih h h', ?_, ?_⟩ <;>
      simp only [Int.mul_add, Int.add_mul] <;> ac_rfl

theorem Packed.eq_zero {xs v w} (h : Packed xs v 0 w) (small : w < base) : v = 0 := by
  induction xs generalizing v with
  | nil => exact h.1
  | cons x xs ih =>
    obtain ⟨c, _, k, _, _, h, rfl, _⟩ := h
    obtain ⟨rfl, rfl⟩ : c = 0 ∧ k = 0 := by unfold base at *; omega
    simp [ih h]

def Linear (xs : List Int) (v : Int) (p n w : Nat) := Packed xs v (p - n) w
/-- The atoms `ys` are the last of `xs`, from the digit of weight `s` on. -/
def Suffix (xs ys : List Int) (s : Nat) := ∀ v k, Packed ys v k 1 → Packed xs v (s * k) 1
def Row (xs : List Int) (p n w : Nat) := ∃ v, 0 ≤ v ∧ Linear xs v p n w
def StartsWithOne (xs : List Int) := ∃ ys, xs = 1 :: ys

theorem StartsWithOne.intro (ys) : StartsWithOne (1 :: ys) := ⟨ys, rfl⟩
theorem Suffix.all (xs) : Suffix xs xs 1 := fun _ _ h => by simpa using h
theorem Suffix.tail (xs y ys s) (h : Suffix xs (y :: ys) s) : Suffix xs ys (s.mul base) := fun v k hv => by
  simpa [Int.mul_assoc] using h v (base * k) ⟨0, v, k, by decide, by decide, hv, by simp, by simp⟩
theorem Suffix.head (xs y ys s) (h : Suffix xs (y :: ys) s) : Linear xs y s 0 1 := by
  simpa [Linear] using h y 1 ⟨1, 0, 0, by decide, by decide, .zero (by decide) ys, by simp, by simp⟩

section
variable (xs : List Int) (a : Int) (p n w : Nat) (h : Linear xs a p n w)
include h
theorem Linear.add (b p' n' w') (h' : Linear xs b p' n' w') : Linear xs (a + b) (p.add p') (n.add n') (w.add w') := by
  have := Packed.mix 1 h h'
  rw [Linear, show ((p.add p' : Nat) - (n.add n' : Nat) : Int) = p - n + (p' - n') by simp; omega]; simpa using this
theorem Linear.neg : Linear xs (-a) n p w := by
  simpa [Linear, Int.neg_sub] using Packed.mix (-1) h (.zero (Int.le_refl 0) xs)
theorem Linear.mul (c : Nat) : Linear xs (a * Int.ofNat c) (p.mul c) (n.mul c) (w.mul c) := by
  simpa [Linear, Int.mul_comm c, Int.sub_mul] using Packed.mix c h (.zero (Int.le_refl 0) xs)
theorem Linear.sub (b p' n' w') (h' : Linear xs b p' n' w') : Linear xs (a - b) (p.add n') (n.add p') (w.add w') :=
  add _ _ _ _ _ h _ _ _ _ (neg _ _ _ _ _ h')
theorem Linear.mulNeg (c : Nat) : Linear xs (a * -Int.ofNat c) (n.mul c) (p.mul c) (w.mul c) :=
  Int.mul_neg .. ▸ neg _ _ _ _ _ (mul _ _ _ _ _ h c)
theorem Linear.le (b p' n' w') (h' : Linear xs b p' n' w') (le : b ≤ a) : Row xs (p.add n') (n.add p') (w.add w') :=
  ⟨_, Int.sub_nonneg_of_le le, sub _ _ _ _ _ h _ _ _ _ h'⟩
end

theorem Linear.numeral (xs) (one : Linear xs 1 1 0 1) (c : Nat) : Linear xs (OfNat.ofNat c) c 0 c := by
  show Linear xs (c : Int) c 0 c; simpa using mul _ _ _ _ _ one c

theorem Row.mix (xs p n w) (h : Row xs p n w) (c : Nat) (p' n' w') (h' : Row xs p' n' w') :
    Row xs ((p.mul c).add p') ((n.mul c).add n') ((w.mul c).add w') :=
  let ⟨_, h0, h⟩ := h; let ⟨_, h0', h'⟩ := h'
  ⟨_, Int.add_nonneg (Int.mul_nonneg h0 (Int.natCast_nonneg c)) h0', .add _ _ _ _ _ (.mul _ _ _ _ _ h c) _ _ _ _ h'⟩
theorem Row.zero (xs) : Row xs 0 0 0 := ⟨0, Int.le_refl 0, Packed.zero (Int.le_refl 0) xs⟩

/-- A sum of things that are not negative cannot be a negative constant. -/
theorem Row.absurd (xs p n w) (h : Row xs p n w) (one : StartsWithOne xs)
    (check : (p.blt n && ((n.sub p).add w).blt base) = true) : False := by
  obtain ⟨xs, rfl⟩ := one
  obtain ⟨_, _, c, v, k, _, _, h, rfl, _⟩ := h
  simp only [Bool.and_eq_true, Nat.blt_eq, Nat.add_eq, Nat.sub_eq] at check
  obtain ⟨rfl, _, small⟩ : k = 0 ∧ c < 0 ∧ (w : Int) < base := by unfold base at *; omega
  have := h.eq_zero small
  omega

/-! ## Rules

`Is` and `Not` take a hypothesis apart, by its outermost symbol. `Atom` says what is known of a term that is not
linear, and `At` says more of it near given numbers. -/

section
variable (p q : Prop) (a b : Int)
theorem Is.lt (h : a < b) : a + 1 ≤ b := h
theorem Is.Eq (h : a = b) : a ≤ b ∧ b ≤ a := h ▸ ⟨Int.le_refl _, Int.le_refl _⟩
theorem Is.True (_ : True) : (0 : Int) ≤ 0 := by decide
theorem Is.False (h : False) : (1 : Int) ≤ 0 := h.elim
theorem Not.le (h : ¬a ≤ b) : b < a := Int.not_le.1 h
theorem Not.lt (h : ¬a < b) : b ≤ a := Int.not_lt.1 h
theorem Not.Eq (h : ¬a = b) : a < b ∨ b < a := Int.lt_or_gt_of_ne h
theorem Not.True (h : ¬_root_.True) : _root_.False := h trivial
theorem Not.False (_ : ¬_root_.False) : _root_.True := trivial
theorem Not.Not (h : ¬¬p) : p := Classical.not_not.1 h
theorem Not.Or (h : ¬(p ∨ q)) : ¬p ∧ ¬q := not_or.1 h
theorem Not.And (h : ¬(p ∧ q)) : ¬p ∨ p ∧ ¬q := by by_cases p <;> simp_all
theorem Not.Iff (h : ¬(p ↔ q)) : p ∧ ¬q ∨ ¬p ∧ q := by by_cases p <;> simp_all
theorem split : 0 ≤ a ∨ a < 0 := (Int.lt_or_le a 0).symm

theorem Atom.hMul : (0 : Int) ≤ 0 := by decide
theorem Atom.hMod : a % b = a - a / b * b := by rw [Int.emod_def, Int.mul_comm]
theorem Atom.hDiv : b ≤ 0 ∨ a ∈ [a / b * b, a / b * b + b) := (Int.lt_or_le 0 b).symm.imp_right fun h =>
  ⟨Int.ediv_mul_le a (Int.ne_of_gt h), by simpa [Int.add_mul] using Int.lt_ediv_add_one_mul_self a h⟩
theorem Atom.byNumeral (h : decide (0 < b) = true) : a ∈ [a / b * b, a / b * b + b) :=
  (hDiv a b).resolve_left (Int.not_le.2 (of_decide_eq_true h))
theorem Atom.min : Min.min a b ≤ a ∧ Min.min a b ≤ b ∧ (a ≤ Min.min a b ∨ b ≤ Min.min a b) := by omega
theorem Atom.max : a ≤ Max.max a b ∧ b ≤ Max.max a b ∧ (Max.max a b ≤ a ∨ Max.max a b ≤ b) := by omega
theorem Atom.ite (p) (_ : Decidable p) (a b : Int) : p ∧ ite p a b = a ∨ ¬p ∧ ite p a b = b := by
  by_cases h : p <;> simp [h]
theorem Atom.shiftRight : 0 ≤ a ∧ shiftRight a b ∈ [0, a + 1) ∨ a < 0 ∧ shiftRight a b ∈ [a, 0) := by
  have h : (0 : Int) < 2 ^ b.toNat := Int.pow_pos (by decide)
  refine (split a).imp (fun s => ⟨s, Int.ediv_nonneg s (Int.le_of_lt h), Int.lt_add_one_of_le (Int.ediv_le_self _ s)⟩)
    fun s => ⟨s, Int.le_ediv_of_mul_le h ?_, Int.ediv_neg_of_neg_of_pos s h⟩
  simpa using Int.mul_le_mul_of_nonpos_left (Int.le_of_lt s) (show (1 : Int) ≤ _ from h)
theorem Atom.bitAnd : (a < 0 ∨ bitAnd a b ∈ [0, a + 1)) ∧ (b < 0 ∨ bitAnd a b ∈ [0, b + 1)) := by
  have within {x y : Nat} (h : x ≤ y) : Int.ofNat x ∈ [0, Int.ofNat y + 1) :=
    ⟨Int.natCast_nonneg x, Int.lt_add_one_of_le (Int.ofNat_le.2 h)⟩
  cases a <;> cases b <;> constructor <;> first
    | exact .inl (Int.negSucc_lt_zero _) | exact .inr (within Nat.and_le_left) | exact .inr (within Nat.and_le_right)
theorem Atom.bitOr : (0 : Int) ≤ 0 := by decide
theorem Atom.bitXor : ¬b = 0 ∨ bitXor a b = a := (Decidable.em _).symm.imp_right fun h => by
  subst h; cases a <;> exact congrArg _ (Nat.xor_zero _)

/-- The planes that touch a product at `(l, m)`. -/
theorem At.hMul (l m : Int) (_ : true = true) :
    (¬(l ≤ a ∧ m ≤ b) ∧ ¬(a ≤ l ∧ b ≤ m) ∨ a * m + b * l ≤ a * b + l * m) ∧
    (¬(l ≤ a ∧ b ≤ m) ∧ ¬(a ≤ l ∧ m ≤ b) ∨ a * b + l * m ≤ a * m + b * l) := by
  have expand : (a - l) * (b - m) = a * b - b * l - (a * m - l * m) := by
    rw [Int.mul_sub, Int.sub_mul, Int.sub_mul, Int.mul_comm l b]
  have := @Int.mul_nonneg (a - l) (b - m); have := @Int.mul_nonneg_of_nonpos_of_nonpos (a - l) (b - m)
  have := @Int.mul_nonpos_of_nonneg_of_nonpos (a - l) (b - m)
  have := @Int.mul_nonpos_of_nonpos_of_nonneg (a - l) (b - m)
  lia
theorem At.bitXor (n k : Int) (h : decide (n = (2 ^ k.toNat : Nat)) = true) :
    ¬(a ∈ [0, n) ∧ b ∈ [0, n)) ∨ bitXor a b ∈ [0, n) := (Decidable.em _).symm.imp_right fun ⟨ha, hb⟩ => by
  obtain ⟨a, rfl⟩ := Int.eq_ofNat_of_zero_le ha.1; obtain ⟨b, rfl⟩ := Int.eq_ofNat_of_zero_le hb.1
  obtain rfl := of_decide_eq_true h
  exact ⟨Int.natCast_nonneg _, Int.ofNat_lt.2 (Nat.xor_lt_two_pow (Int.ofNat_lt.1 ha.2) (Int.ofNat_lt.1 hb.2))⟩
theorem At.bitOr (n k : Int) (h : decide (n = (2 ^ k.toNat : Nat)) = true) :
    ¬(a ∈ [0, n) ∧ b ∈ [0, n)) ∨ bitOr a b ∈ [0, n) := (Decidable.em _).symm.imp_right fun ⟨ha, hb⟩ => by
  obtain ⟨a, rfl⟩ := Int.eq_ofNat_of_zero_le ha.1; obtain ⟨b, rfl⟩ := Int.eq_ofNat_of_zero_le hb.1
  obtain rfl := of_decide_eq_true h
  have flip (x : Nat) : -1 - (x : Int) = .negSucc x := by omega
  rw [Weft.bitOr, flip, flip, Weft.bitAnd, ← flip, Int.sub_sub_self]
  exact ⟨Int.natCast_nonneg _, Int.ofNat_lt.2 (Nat.or_lt_two_pow (Int.ofNat_lt.1 ha.2) (Int.ofNat_lt.1 hb.2))⟩
end

/-! ## Reading statements and certificates -/

section
open Lean

/-- The meaning that Lean itself gives the text, if every number is an `Int`. -/
partial def read (names : List Name) (s : Syntax) : Expr :=
  let sub := read names
  let arg (k : Nat) := sub (s.getArg k)
  match s with
  | `($n:num) => mkIntLit n.getNat
  | `($x:ident) => (names.idxOf? x.getId).elim (mkConst x.getId) .bvar
  | `(($a)) => sub a
  | `(∀ $xs:ident* : Int, $b) =>
    xs.foldr (fun x => mkForall x.getId .default Int.mkType) (read (xs.foldl (fun l x => x.getId :: l) names) b)
  | `(let $x:ident := $v; $b) => .letE x.getId Int.mkType (sub v) (read (x.getId :: names) b) false
  | `(if $p then $a else $b) =>
    mkApp5 (mkConst ``ite [1]) Int.mkType (sub p) (.app (mkConst ``Classical.propDecidable) (sub p)) (sub a) (sub b)
  | _ => match s.getKind with
    | ``«term_+_» => mkIntAdd (arg 0) (arg 2)
    | ``«term_-_» => mkIntSub (arg 0) (arg 2)
    | ``«term_*_» => mkIntMul (arg 0) (arg 2)
    | ``«term_/_» => mkIntDiv (arg 0) (arg 2)
    | ``«term_%_» => mkIntMod (arg 0) (arg 2)
    | ``«term-_» => mkIntNeg (arg 1)
    | ``«term_≤_» => mkIntLE (arg 0) (arg 2)
    | ``«term_<_» => mkIntLT (arg 0) (arg 2)
    | ``«term_=_» => mkIntEq (arg 0) (arg 2)
    | ``«term_∧_» => mkAnd (arg 0) (arg 2)
    | ``«term_∨_» => mkOr (arg 0) (arg 2)
    | ``«term_↔_» => mkIff (arg 0) (arg 2)
    | ``«term¬_» => mkNot (arg 1)
    | ``within => let x := arg 0; mkAnd (mkIntLE (arg 3) x) (mkIntLT x (arg 5))
    | ``Parser.Term.arrow => mkForall `h .default (arg 0) (read (.anonymous :: names) (s.getArg 2))
    | _ => mkAppN (args := (s.getArg 1).getArgs.map sub) <| match (s.getArg 0).getId with
      | `min => mkApp2 (mkConst ``min [0]) Int.mkType (mkConst ``Int.instMin)
      | `max => mkApp2 (mkConst ``max [0]) Int.mkType (mkConst ``Int.instMax)
      | f => mkConst (`Weft ++ f)

/-- It only saves the time that Lean would take to find each operator's instance. -/
elab "int% " statement:term : term => pure (read [] statement)

def headOf (e : Expr) : String := match e.getAppFn with | .const (.str _ s) _ => s | _ => ""

/-- A rule about the last operands of `e`, and what it concludes. -/
def rule (env : Environment) (group : Name) (name : String) (e : Expr) (more : Array Expr) : Expr × Expr :=
  let name := .str (`Weft ++ group) name
  let type := ((env.find? name).map (·.type)).getD default
  let args := e.getAppArgs.extract (e.getAppNumArgs + more.size - type.getNumHeadForalls) ++ more
  (mkAppN (mkConst name) args, type.getForallBody.instantiateRev args)

/-- A hypothesis, which was made under so many binders. It is an inequality or a disjunction. -/
abbrev Facts := Array (Expr × Expr × Nat)

partial def assume (env : Environment) (depth : Nat) (facts : Facts) : Expr × Expr → Facts
  | (h, p) => match headOf p with
    | "And" => assume env depth (assume env depth facts (.proj ``And 0 h, p.appFn!.appArg!)) (.proj ``And 1 h, p.appArg!)
    | "Or" | "le" | "" => facts.push (h, p, depth) -- A hypothesis without a head has no rule, and serves no proof.
    | "Not" => assume env depth facts (rule env `Not (headOf p.appArg!) p.appArg! #[h])
    | head => assume env depth facts (rule env `Is head p #[h])

structure Context where
  env : Environment
  atoms : Array Expr := #[mkIntLit 1]
  facts : Facts := #[]
  seen : Std.HashSet Expr := {}

/-- Numbers the atoms, operands first, and assumes what is known of each. -/
partial def visit (c : Context) (e : Expr) : Context :=
  if e.int?.isSome || c.seen.contains e then c else
  let head := headOf e
  let operands := e.getAppArgs.extract (if head == "ite" then 1 else e.getAppNumArgs - 2)
  let c := operands.foldl visit {c with seen := c.seen.insert e}
  if e.isFVar then {c with atoms := c.atoms.push e}
  else if !c.env.contains (.str `Weft.Atom head) || head == "hMul" && e.appArg!.int?.isSome then c
  else
    let law := if head == "hDiv" && e.appArg!.nat?.any (0 < ·) then rule c.env `Atom "byNumeral" e #[reflBoolTrue]
      else rule c.env `Atom head e #[]
    visit {c with atoms := c.atoms.push e, facts := assume c.env 0 c.facts law} law.2

/-- A proof of `Linear` or `Row`, with the three numbers of its type. -/
structure Form where (h p n w : Expr) deriving Inhabited

def atomList := mkFVar ⟨`atoms⟩
def startsWithOne := mkFVar ⟨`one⟩
def Form.apply (f : Form) (name : Name) (a : Expr) := mkApp6 (mkConst name) atomList a f.p f.n f.w f.h
def plus := mkApp2 (mkConst ``Nat.add)
def times := mkApp2 (mkConst ``Nat.mul)
def Form.join (f : Form) (name : Name) (a b : Expr) (g : Form) (negated : Bool) : Form :=
  ⟨mkApp5 (f.apply name a) b g.p g.n g.w g.h, plus f.p (cond negated g.n g.p), plus f.n (cond negated g.p g.n),
    plus f.w g.w⟩

/-- The forms that are known, and the rest of the certificate. -/
abbrev Replay := StateM (Std.HashMap Expr Form × List String)

partial def linear (e : Expr) : Replay Form := fun state =>
  if let some f := state.1[e]? then (f, state) else
  let a := e.getRevArgD 1 e; let b := e.getRevArgD 0 e
  let (f, known, code) := StateT.run (m := Id) (s := state) <| match headOf e with
    | "hAdd" => do pure ((← linear a).join ``Linear.add a b (← linear b) false)
    | "hSub" => do pure ((← linear a).join ``Linear.sub a b (← linear b) true)
    | "neg" => (fun f => ⟨f.apply ``Linear.neg b, f.n, f.p, f.w⟩) <$> linear b
    | "hMul" => linear a <&> fun f =>
      let k := b.int?.getD 0; let c := mkRawNatLit k.natAbs
      if k < 0 then ⟨.app (f.apply ``Linear.mulNeg a) c, times f.n c, times f.p c, times f.w c⟩
      else ⟨.app (f.apply ``Linear.mul a) c, times f.p c, times f.n c, times f.w c⟩
    | _ => pure ⟨mkApp3 (mkConst ``Linear.numeral) atomList (state.1[mkIntLit 1]?.getD default).h a, a, mkRawNatLit 0, a⟩
  (f, known.insert e f, code)

def pairs : List Int → List (Int × Nat) | c :: k :: rest => (c, k.toNat) :: pairs rest | _ => []

/-- A proof of `False`. The steps are `or:fact`, `split:` a sum of atoms, `at:atom,l,m`, and `sum:` of facts. -/
partial def refute (c : Context) (depth : Nat) (facts : Facts) : Replay Expr := do
  let step := (← modifyGet fun (known, code) => (code.headD "", known, code.tail)).splitOn ":"
  let numbers := ((step.getD 1 "").splitOn ",").map (·.toInt?.getD 0)
  let fact (k : Nat) := let (h, p, at_) := facts.getD k default; (h.liftLooseBVars 0 (depth - at_), p)
  let cases (h p q : Expr) : Replay Expr :=
    let branch p := .lam `h p (binderInfo := .default) <$> refute c (depth + 1) (assume c.env (depth + 1) facts (.bvar 0, p))
    mkApp6 (mkConst ``Or.elim) p q (mkConst ``False) h <$> branch p <*> branch q
  match step.headD "", numbers with
  | "or", [k] => let (h, p) := fact k.toNat; cases h (p.getRevArgD 1 p) (p.getRevArgD 0 p)
  | "split", _ =>
    let sum := (pairs numbers).foldl (fun e (k, i) => mkIntAdd e (mkIntMul (c.atoms.getD i e) (mkIntLit k))) (mkIntLit 0)
    cases (.app (mkConst ``split) sum) (mkIntLE (mkIntLit 0) sum) (mkIntLT sum (mkIntLit 0))
  | "at", [i, l, m] =>
    let atom := c.atoms.getD i.toNat default
    refute c depth (assume c.env depth facts (rule c.env `At (headOf atom) atom #[mkIntLit l, mkIntLit m, reflBoolTrue]))
  | _, _ =>
    let zero := mkRawNatLit 0
    let sum : Form ← (pairs numbers).foldlM (init := ⟨.app (mkConst ``Row.zero) atomList, zero, zero, zero⟩) fun s (k, i) => do
      let (h, p) := fact i; let a := p.getRevArgD 0 p; let b := p.getRevArgD 1 p; let k := mkRawNatLit k.toNat
      let r := (← linear a).join ``Linear.le a b (← linear b) true
      pure ⟨mkAppN (mkConst ``Row.mix) #[atomList, r.p, r.n, r.w, .app r.h h, k, s.p, s.n, s.w, s.h],
        plus (times r.p k) s.p, plus (times r.n k) s.n, plus (times r.w k) s.w⟩
    pure (mkApp7 (mkConst ``Row.absurd) atomList sum.p sum.n sum.w sum.h startsWithOne reflBoolTrue)

/-- A proof of `False` from the context. -/
def replay (c : Context) (code : List String) (bound : Array Expr) : Expr :=
  let ints := Expr.app (mkConst ``List [0]) Int.mkType
  let tails := c.atoms.foldr (fun a l => mkApp3 (mkConst ``List.cons [0]) Int.mkType a (l.headD a) :: l)
    [.app (mkConst ``List.nil [0]) Int.mkType]
  let start := (({} : Std.HashMap Expr Form), mkApp (mkConst ``Suffix.all) atomList, mkRawNatLit 1)
  let (known, _) := (c.atoms.toList.zip tails.tail).foldl (init := start) fun (known, h, s) (a, rest) =>
    let step name := mkApp5 (mkConst name) atomList a rest s h
    (known.insert a ⟨step ``Suffix.head, s, mkRawNatLit 0, mkRawNatLit 1⟩, step ``Suffix.tail, times s (mkConst ``base))
  let proof := ((refute c 0 c.facts).run (known, code)).1
  let one := Expr.app (mkConst ``StartsWithOne.intro) (tails.getD 1 ints)
  .letE `atoms ints ((tails.headD ints).abstract bound) (nondep := false) <|
    .letE `one (.app (mkConst ``StartsWithOne) (.bvar 0)) (one.abstract (bound.push atomList))
      (proof.abstract (bound ++ #[atomList, startsWithOne])) false

/-- Introduces the variables and the hypotheses, and denies the conclusion. -/
partial def prove (code : List String) (c : Context) (bound : Array Expr) (goal : Expr) : Expr :=
  let x := mkFVar ⟨.num `x bound.size⟩
  let add (p : Expr) := if p == Int.mkType then visit c x else
    let c := visit c p; {c with facts := assume c.env 0 c.facts (x, p)}
  let bind (p body : Expr) := Expr.lam `x (p.abstract bound) body .default
  match goal with
  | .letE _ _ value body _ => prove code c bound (body.instantiate1 value)
  | .forallE _ p body _ => bind p (prove code (add p) (bound.push x) (body.instantiate1 x))
  | _ => mkApp2 (mkConst ``Classical.byContradiction) (goal.abstract bound) <|
    bind (mkNot goal) (replay (add (mkNot goal)) code (bound.push x))

/-- A proof by linear arithmetic, whose steps Weft has found. Lean's kernel checks it like any other. -/
elab "certificate " code:str : term <= goal => do
  let goal ← instantiateMVars goal
  pure (mkApp2 (mkConst ``id [0]) goal (prove (code.getString.splitOn " ") {env := ← getEnv} #[] goal))
end

/-- For a theorem that Weft could not prove. It gives up soon. -/
macro "without_certificate" : tactic =>
  `(tactic| set_option maxHeartbeats 2000 in first | decide | ((try dsimp only); omega))

end Weft
