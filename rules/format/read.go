package format

import "errors"

// Read reads a file of any kind. Its errors name the file, the line and the field.
func Read(path string, o Options) (*File, error) { return nil, errors.New("not written yet") }

// ScanExpireRule reads scan-expire's environment variables.
func ScanExpireRule(getenv func(string) (string, bool)) (Rule, error) {
	return Rule{}, errors.New("not written yet")
}
