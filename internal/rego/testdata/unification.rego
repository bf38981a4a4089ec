# The ways in which OPA unifies two values. Each rule holds if a and b are equal.
package unification

import future.keywords.and
import future.keywords.or

import input.policy_target.value.a
import input.policy_target.value.b

holds contains "two references" if a == b

holds contains "two references by =" if a = b

holds contains "two variables" if { x := a; y := b; x == y }

holds contains "a reference and a variable" if { x := a; b == x }

holds contains "a variable and a reference" if { x := a; x == b }

holds contains "inside arrays" if [1, a] == [1, b]

holds contains "inside objects" if { {"k": a} == {"k": b} }

holds contains "inside sets" if { {a} == {b} }

holds contains "a rule's value" if first == b

holds contains "two rules' values" if first == second

holds contains "a rule of literals" if pair == [b, a]

holds contains "a function's result" if identity(a) == b

holds contains "a built-in's output" if { y := b; object.get({}, "k", a, y) }

holds contains "a walk" if { y := b; walk([a], [[0], y]) }

holds contains "a repeated parameter" if same(a, b)

holds contains "a repeated parameter in a pattern" if same_pair([a, b])

holds contains "a repeated parameter with else" if same_or_else(a, b) == "same"

holds contains "a known variable in a pattern" if { y := b; [y, n] = [a, 1]; n == 1 }

holds contains "a repeated variable" if [x, x] = [a, b]

holds contains "a repeated variable against a reference" if { [x, x] = pair }

holds contains "an object pattern" if { y := b; {"k": y, "n": _} = {"k": a, "n": 1} }

holds contains "a search of an array" if { xs := [[0], a]; xs[_] == b }

holds contains "a search of an array for a variable" if { xs := [[0], a]; y := b; xs[i] == y; i == 1 }

holds contains "a search of a set" if { xs := {[0], a}; y := b; xs[_] == y }

holds contains "a search for a pattern" if { xs := {[a, 1]}; y := b; xs[[y, _]] }

holds contains "a search for a repeated variable" if { xs := {[a, b]}; xs[[x, x]] }

holds contains "some with a pattern" if { some [x, y] in [[a, b]]; x == y }

holds contains "a value of a partial object" if to_a.k == b

holds contains "a repeated key of a partial object" if by_both[x][x]

holds contains "a comprehension" if [x | x := a] == [b]

holds contains "two comprehensions" if [x | x := a] == [x | x := b]

holds contains "a comprehension and a reference" if [x | some x in [b, a]] == pair

holds contains "an object comprehension" if { {"k": x | x := a} == {"k": b} }

holds contains "inside a comprehension" if { y := b; count([1 | some x in [a]; x == y]) == 1 }

holds contains "an indexed comprehension" if { y := b; found := [i | pair[i] = y]; count(found) == 2 }

holds contains "an indexed comprehension with an alias" if {
	y := b
	found := [i | z := y; pair[i] = z; pair[0] = y]
	count(found) == 2
}

holds contains "inside every" if { y := b; every x in [a, b] { x == y } }

holds contains "under with" if first == b with input.unused as 1

holds contains "a negation" if not differ

holds contains "a negation of variables" if not variables_differ

holds contains "a negation under with" if not differ_under_with

holds contains "and" if { x := a; x == b and b == x }

holds contains "or" if { x := a; false or x == b }

holds contains "a template string" if $"{[1 | a == b]}" == "[1]"

holds contains "membership" if [b] in [[a]]

holds contains "index keys inside every" if { x := a; y := b; count([i | every _ in [1] { x == y }; pairs[i] == [x, y]]) == 1; x == y }

holds contains "index keys inside or" if { x := a; y := b; count([i | x == y or false; pairs[i] == [x, y]]) == 1; x == y }

holds contains "index keys inside not" if { x := a; y := b; count([i | not x == y; pairs[i] == [x, y]]) == 0 }

# These are capped, so each is run alone on wide values.

capped contains "a function's output" if { y := b; identity(a, y) }

capped contains "a cached function's output" if { _ := identity(a); y := b; identity(a, y) }

capped contains "a function's output in a pattern" if { y := b; wrap(a, [y, _]) }

capped contains "a mocked function's output" if { y := b; identity(0, y) with identity as [a][0] }

capped contains "a key of a partial set" if only_a[[b]]

capped contains "a pattern of a partial set" if { y := b; with_a[[y, _]] }

capped contains "a repeated key of a partial set" if twice_a[[a, b]]

capped contains "a key of a partial object" if by_a[[b]] == 1

capped contains "an output that chooses a branch" if { y := b; one_or_itself(a, y) }

capped contains "a key that is looked up in an array" if { y := b; not indexes[[1, y]]; a == b }

capped contains "a key that spares the others an error" if { y := [b]; sizes[y] == 1 }

capped contains "new variables on both sides" if { x := a; y := b; [x, m, 1] = [y, 1, n]; m == n }

first := a

pairs := [pair]

one_or_itself(x) := 1 if true else := x

indexes[k] := 1 if object.get({}, 0, pair)[k]

sizes[x] := count(x) if some x in [[a], 3]

second := b

pair := [a, b]

identity(x) := x

wrap(x) := [x, 1]

same(x, x)

same_pair([x, x])

same_or_else(x, x) := "same" if x != 0 else := "zero"

only_a contains x if x := [a]

with_a contains [x, 1] if x := a

twice_a contains [x, x] if x := a

by_a[x] := 1 if x := [a]

to_a[k] := a if some k in ["k"]

by_both[x][y] := 1 if { x := [a]; y := [b] }

differ if not a == b

variables_differ if { x := a; y := b; not x == y }

differ_under_with if { y := b; not first == y with input.unused as 1 }
