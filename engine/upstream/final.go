package upstream

import (
	"errors"
	"fmt"
)

type finalError struct{ error }

func (e finalError) Unwrap() error { return e.error }

// Finalf is fmt.Errorf for a failure that no waiting and no new connection will mend.
func Finalf(format string, args ...any) error { return finalError{fmt.Errorf(format, args...)} }

// Final reports whether Finalf made the error.
func Final(err error) bool {
	_, is := errors.AsType[finalError](err)
	return is
}
