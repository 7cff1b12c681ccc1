package main

import (
	"fmt"
	"os"
	"slices"
)

// scope stands in for a test, so that the benchmark can use redistest. As in a
// test, a failure unwinds the goroutine and the cleanups still run.
type scope struct{ cleanups []func() }

type failure struct{ error }

// within runs f in a new scope, and returns its failure if it has one.
func within(f func(*scope)) (err error) {
	sc := &scope{}
	defer func() {
		for _, cleanup := range slices.Backward(sc.cleanups) {
			cleanup()
		}
		switch p := recover().(type) {
		case nil:
		case failure:
			err = p.error
		default:
			panic(p)
		}
	}()
	f(sc)
	return nil
}

func (*scope) Helper()                           {}
func (*scope) Fatalf(format string, args ...any) { must(fmt.Errorf(format, args...)) }
func (sc *scope) Cleanup(f func())               { sc.cleanups = append(sc.cleanups, f) }

func (sc *scope) TempDir() string {
	dir := got(os.MkdirTemp("", "redsweep-bench"))
	sc.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

func must(err error) {
	if err != nil {
		panic(failure{err})
	}
}

func got[V any](v V, err error) V {
	must(err)
	return v
}

func expect[V comparable](what string, have, want V) {
	if have != want {
		must(fmt.Errorf("%s: %v, expected %v", what, have, want))
	}
}

func expectAtLeast(what string, have, least int) {
	if have < least {
		must(fmt.Errorf("%s: %d, expected at least %d", what, have, least))
	}
}
