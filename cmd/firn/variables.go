package main

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// Annotations of a flag.
const (
	// variableKey names its variable, where the usual name means something else.
	variableKey = "variable"
	// fromVariableKey is there if the variable gave the flag its value.
	fromVariableKey = "from-variable"
)

// variable returns the environment variable that stands in for a flag.
func variable(f *pflag.Flag) string {
	if names := f.Annotations[variableKey]; names != nil {
		return names[0]
	}
	return "FIRN_" + strings.ToUpper(strings.ReplaceAll(f.Name, "-", "_"))
}

func annotate(f *pflag.Flag, key string, values ...string) {
	if f.Annotations == nil {
		f.Annotations = map[string][]string{}
	}
	f.Annotations[key] = values
}

// documentVariables adds each flag's variable to its help.
func documentVariables(cmd *cobra.Command) {
	cmd.Flags().VisitAll(func(f *pflag.Flag) { f.Usage += " [$" + variable(f) + "]" })
	for _, sub := range cmd.Commands() {
		documentVariables(sub)
	}
}

// applyVariables sets the flags that were not given. An empty variable counts as unset.
func applyVariables(flags *pflag.FlagSet, getenv func(string) string) (err error) {
	flags.VisitAll(func(f *pflag.Flag) {
		text := getenv(variable(f))
		if text == "" || err != nil || f.Annotations[cobra.FlagSetByCobraAnnotation] != nil {
			return
		}
		if p, ok := f.Value.(*pairs); ok {
			err = p.setFromVariable(text)
		} else if !f.Changed {
			annotate(f, fromVariableKey)
			err = flags.Set(f.Name, text)
		}
		if err != nil {
			err = fmt.Errorf("%s: %w", variable(f), err)
		}
	})
	return err
}

func fromVariable(f *pflag.Flag) bool {
	_, ok := f.Annotations[fromVariableKey]
	return ok
}
