package seen

import (
	"math/rand/v2"
	"testing"
)

func TestASetAgreesWithAMap(t *testing.T) {
	var set Set
	defer set.Close()
	random, want := rand.New(rand.NewPCG(1, 2)), map[Fingerprint]bool{}
	for i := range 60_000 {
		// Half go in few buckets, for long chains and many repeats; the rest fill several chunks.
		f := Fingerprint(random.Uint64())
		if i%2 == 0 {
			f = Fingerprint(random.Uint64N(20)<<48 | random.Uint64N(40)<<32 | random.Uint64N(20))
		}
		if set.Add(f) == want[f] {
			t.Fatalf("%x: it had been added: %t", f, want[f])
		}
		want[f] = true
	}
	if set.Close(); !set.Add(0) || set.Add(0) {
		t.Fatal("a closed set is not a new one")
	}
}

func TestDatabasesAndScopesDiffer(t *testing.T) {
	if f := Of(0, "k", 0); f == Of(1, "k", 0) || f == Of(0, "k", 1) || f != Of(0, "k", 0) {
		t.Fatal("fingerprints must be equal for the same key and scope, and only then")
	}
}
