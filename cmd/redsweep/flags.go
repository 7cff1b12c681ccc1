package main

import (
	"errors"
	"fmt"

	"github.com/redsweep/redsweep/rules/text"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

var errRepeated = errors.New("is given twice, and takes one value")

// singleValue refuses a second value, which pflag would let replace the first.
type singleValue struct {
	pflag.Value
	given bool
}

func (v *singleValue) Set(text string) error {
	sameSwitch := v.Type() == "bool" && v.String() == text
	if v.given && !sameSwitch {
		return errRepeated
	}
	v.given = true
	return v.Value.Set(text)
}

func refuseRepeats(flags *pflag.FlagSet) {
	flags.VisitAll(func(f *pflag.Flag) {
		if _, isList := f.Value.(pflag.SliceValue); !isList {
			f.Value = &singleValue{Value: f.Value}
		}
	})
}

// flagError names the flag but never its value, which may be a password.
func flagError(cmd *cobra.Command, err error) error {
	unknown, isUnknown := errors.AsType[*pflag.NotExistError](err)
	invalid, isInvalid := errors.AsType[*pflag.InvalidValueError](err)
	_, isMissing := errors.AsType[*pflag.ValueRequiredError](err)
	switch {
	case isUnknown && unknown.GetSpecifiedShortnames() == "":
		var names []string
		cmd.Flags().VisitAll(func(f *pflag.Flag) { names = append(names, "--"+f.Name) })
		err = text.Unknown("flag", "--"+unknown.GetSpecifiedName(), names)
	case errors.Is(err, errRepeated) && invalid.GetFlag().Name == "upstream":
		err = fmt.Errorf("--upstream %w; for redsweep run, list several under upstreams in the file", errRepeated)
	case errors.Is(err, errRepeated):
		err = fmt.Errorf("--%s %w", invalid.GetFlag().Name, errRepeated)
	case isInvalid:
		err = fmt.Errorf("--%s takes no value", invalid.GetFlag().Name)
	case !isMissing:
		err = errors.New("unknown flag; flags start with two dashes, and the server is named with --upstream URL")
	}
	return fmt.Errorf("%w (see %s --help)", err, cmd.CommandPath())
}

// atMost is cobra's check of the number of arguments, less its habit of quoting them.
func atMost(n int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) > n {
			return fmt.Errorf("too many arguments; the usage is %s", cmd.UseLine())
		}
		return nil
	}
}
