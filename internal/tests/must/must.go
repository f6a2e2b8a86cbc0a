// Package must holds the assertions that all of this module's tests share. It imports nothing
// else of the module, so the tests of any package can use it.
package must

import (
	"errors"
	"strings"
	"testing"
	"time"
)

// Get returns v if err is nil, and otherwise fails as [Do] does.
func Get[T any](v T, err error) T {
	Do(err)
	return v
}

// Do panics unless err is nil. It is for the steps that set a test up. It needs no
// [testing.T], so it works on any goroutine, and the panic names the line.
func Do(err error) {
	if err != nil {
		panic(err)
	}
}

// Succeed ends the test unless err is nil. Unlike [Do] it lets the other tests go on and clean
// up, which matters where they have started processes.
func Succeed(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Fail ends the test unless err is an error that matches target, if that is not nil, and whose
// text has each of the words.
func Fail(t testing.TB, err, target error, words ...string) {
	t.Helper()
	switch {
	case target != nil && !errors.Is(err, target):
		t.Fatalf("got the error %v, want %v", err, target)
	case err == nil:
		t.Fatalf("got no error, want one that says %q", words)
	}
	for _, word := range words {
		if !strings.Contains(err.Error(), word) {
			t.Fatalf("the error %q does not say %q", err, word)
		}
	}
}

// Equal ends the test unless got is want.
func Equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s is %v, want %v", what, got, want)
	}
}

// Eventually waits for a condition that background work brings about.
func Eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}
