package main

import (
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"github.com/weblock/weblock/weblocker"
)

// An invocation is a parsed command line.
type invocation struct {
	options
	given   func(flag string) bool
	command *command      // nil only with help or version
	key     weblocker.Key // as much of it as was given
	argv    []string      // what run is to run
}

func parseArgs(args []string) (in invocation, err error) {
	flags := newFlags(&in.options)
	err = parseFlags(flags, args)
	if in.given = flags.Changed; !in.given("redis") {
		in.urls = strings.Fields(os.Getenv("REDIS_URL"))
	}
	if err != nil {
		return in, err
	}
	err = in.readWords(flags)
	return in, err
}

// readWords reads the arguments that are not flags: the command, the key and what to run.
func (in *invocation) readWords(flags *pflag.FlagSet) (err error) {
	words := flags.Args()
	if len(words) > 0 && words[0] == "help" {
		in.help, words = true, words[1:]
	}
	if len(words) > 0 {
		if in.command = findCommand(words[0]); in.command == nil {
			return usageError("unknown command %s; see weblock --help", wordOrHidden(words[0]))
		}
	}
	switch {
	case in.help || in.version:
		return nil
	case in.command == nil:
		return usageError("name a command: list, show, release, run, acquire, finish or doctor; see weblock --help")
	}
	if in.command.takesArgv {
		if words, in.argv = splitArgv(words, flags.ArgsLenAtDash()); len(in.argv) == 0 {
			return in.command.usageError()
		}
	}
	if err := in.command.checkFlags(flags); err != nil {
		return err
	}
	if in.busyExitCode < 0 || in.busyExitCode > 255 {
		return usageError("--busy-exit-code must be from 0 to 255")
	}
	if err := in.readKey(words[1:]); err != nil || !in.quoted {
		return err
	}
	return unquoteAll(&in.key.ID, &in.value, &in.host)
}

// splitArgv separates "run NAMESPACE ID" from the command. The flag parser has
// dropped the first "--". If that came early, so that an id such as -5 is not read as a flag, a
// second one stands before the command.
func splitArgv(words []string, dash int) (own, argv []string) {
	const n = 3
	switch {
	case dash == n:
		return words[:n], words[n:]
	case dash >= 0 && dash < n && len(words) > n && words[n] == "--":
		return words[:n], words[n+1:]
	}
	return words, nil
}

func (in *invocation) readKey(words []string) error {
	switch {
	case len(words) < in.command.minArgs || len(words) > in.command.maxArgs:
		return in.command.usageError()
	case slices.Contains(words, ""): // an unset shell variable must not mean "all"
		return usageError("the namespace or the id is empty")
	}
	if len(words) > 0 {
		in.key.Namespace = words[0]
	}
	if len(words) > 1 {
		in.key.ID = words[1]
	}
	return nil
}

// unquoteAll is the inverse of quote.
func unquoteAll(texts ...*string) error {
	for _, text := range texts {
		if !strings.HasPrefix(*text, `"`) {
			continue
		}
		plain, err := strconv.Unquote(*text)
		if err != nil || plain == "" {
			return usageError("with --quoted, %s is not well-formed quoted text", *text)
		}
		*text = plain
	}
	return nil
}
