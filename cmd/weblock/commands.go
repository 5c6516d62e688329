package main

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/pflag"
)

// A command is a subcommand: its grammar, its help and its work.
type command struct {
	name             string
	forms            []string // its arguments, as help shows them
	minArgs, maxArgs int      // of the namespace and the id
	takesArgv        bool
	flags            []string // besides commonFlags
	summary, details string
	run              func(*app, context.Context) error
}

var commands = []*command{
	{
		name: "list", forms: []string{"[NAMESPACE]"}, maxArgs: 1, flags: []string{"json"}, run: (*app).list,
		summary: "list the held locks",
		details: `Lists every holder, the oldest lock first. ASKED is when the holder asked for the
lock, by its own clock. HELD leaves out its wait, unless it starts with <=. WAITING
counts the callers in all processes, with a + if there may be more.
Any deadlock follows the table.`,
	},
	{
		name: "show", forms: []string{"NAMESPACE ID"}, minArgs: 2, maxArgs: 2, flags: []string{"json", "quoted"}, run: (*app).show,
		summary: "show who holds a lock and who waits",
		details: `Shows a lock's holders, and the first waiter of each waiting process in the order
of service, with how many wait in all and any deadlock. It neither takes nor
changes the lock.`,
	},
	{
		name: "release", forms: []string{"NAMESPACE ID", "--host HOST [NAMESPACE [ID]]"}, maxArgs: 2,
		flags: []string{"yes", "value", "host", "json", "quoted"}, run: (*app).release,
		summary: "free a lock by force",
		details: `Shows the holders, asks, and frees those that it showed: whoever takes the lock
meanwhile keeps it. A freed holder is told at once, but its work may run on for a
moment beside the next holder's. Without a terminal to ask on, it needs --yes.
--host spares a lock that is parked, or in which another host is at work.

Exit status: 0 if it freed a holder, 1 if it freed none, 69 if Redis failed.`,
	},
	{
		name: "run", forms: []string{"NAMESPACE ID -- COMMAND [ARG...]"}, minArgs: 2, maxArgs: 2, takesArgv: true,
		flags: []string{
			"wait", "ttl", "min-hold", "max-hold", "grace", "shared", "limit", "resume", "lend",
			"replica-acks", "meta", "busy-exit-code", "quoted",
		},
		run:     (*app).run,
		summary: "run a command under a lock",
		details: `Waits for the lock, runs the command, and renews the lock until the command's
whole process group has ended. Signals are passed on. If the lock is lost or is
about to run out, or --max-hold has passed, the group gets SIGTERM and then SIGKILL.

The command finds a fencing token in WEBLOCK_FENCE, except on a quorum.

With --resume the command runs inside the hold whose token is in WEBLOCK_TOKEN, and
any parking stays as it is. The token comes from acquire, or from an enclosing run --lend.

Exit status: the command's own, or
  75     busy: the command did not run; --busy-exit-code replaces it
  77     with --resume, the token is wrong or its hold has ended: the command did not run
  69     Redis is unavailable: the command did not run
  76     lost: the command ran, but was stopped or not protected to its end
  126    the command could not start; 127 if it was not found
  128+N  signal N ended the command or the wait`,
	},
	{
		name: "acquire", forms: []string{"NAMESPACE ID --for TIME"}, minArgs: 2, maxArgs: 2,
		flags: []string{"for", "wait", "min-hold", "replica-acks", "meta", "busy-exit-code", "quoted"}, run: (*app).acquire,
		summary: "take a lock for later steps, and print its token",
		details: `Waits for the lock, parks it for TIME, and prints its hold token and nothing else.
No process stays behind. The token is a secret, and later steps read it from WEBLOCK_TOKEN:

  WEBLOCK_TOKEN=$(weblock acquire deploy prod --for 30m) || exit
  export WEBLOCK_TOKEN
  weblock run --resume deploy prod -- ./migrate.sh
  weblock finish deploy prod

Exit status: 0 if the lock is parked, 75 if it was busy, 69 if Redis failed.`,
	},
	{
		name: "finish", forms: []string{"NAMESPACE ID"}, minArgs: 2, maxArgs: 2,
		flags: []string{"wait", "replica-acks", "busy-exit-code", "quoted"}, run: (*app).finish,
		summary: "end the hold whose token is in WEBLOCK_TOKEN",
		details: `Waits until nobody is at work in the hold whose token is in WEBLOCK_TOKEN, and ends
it, so that the next waiter gets the lock. It can free nobody else's lock.

Exit status: 0 if the hold is finished, 75 if somebody was still at work in it,
77 if the token is wrong or its hold had ended, 69 if Redis failed.`,
	},
	{
		name: "doctor", forms: []string{""}, flags: []string{"json"}, run: (*app).doctor,
		summary: "check that Redis is fit to keep locks",
		details: `Checks each primary for what would make locks unsafe or slow, and says how to fix
it. Give it the service's own URL, so that it checks the service's permissions.
It takes one trial lock, hands it between two lockers, and leaves no key behind.
A check that the server refuses is reported as unknown.

Exit status: 1 if anything is unsafe or failed, 69 if no server could be used.`,
	},
}

const overview = `weblock shows, frees and takes the locks that a service keeps in Redis.

Usage:
%s
Flags may come before or after the command and its arguments.
For a command's own flags and exit status: weblock COMMAND --help

Servers, in --redis or REDIS_URL (which keeps a password out of ps):
  one server  redis://[USER:PASSWORD@]HOST:PORT[/DB], rediss:// for TLS, or just HOST:PORT
  Cluster     redis://NODE:PORT[?addr=NODE:PORT...]
  Sentinel    redis://SENTINEL:PORT?master_name=NAME[&addr=SENTINEL:PORT...]
  quorum      --redis three or more times, or URLs separated by spaces in REDIS_URL

Flags:
%s`

const helpWidth = 100

// helpFor returns the help of a command, or with nil the overview.
func helpFor(c *command) string {
	if c != nil {
		return fmt.Sprintf("Usage:\n  %s\n\n%s\n\nFlags:\n%s\nCommon flags:\n%s",
			strings.Join(c.usages(), "\n  "), c.details, flagHelp(c.flags), flagHelp(commonFlags))
	}
	var lines strings.Builder
	for _, c := range commands {
		fmt.Fprintf(&lines, "  %-46s %s\n", c.usages()[0], c.summary)
	}
	return fmt.Sprintf(overview, lines.String(), flagHelp(append([]string{"json"}, commonFlags...)))
}

func flagHelp(names []string) string {
	all, chosen := newFlags(new(options)), pflag.NewFlagSet("", pflag.ContinueOnError)
	chosen.SortFlags = false
	for _, name := range names {
		chosen.AddFlag(all.Lookup(name))
	}
	return chosen.FlagUsagesWrapped(helpWidth)
}

func findCommand(name string) *command {
	for _, c := range commands {
		if c.name == name {
			return c
		}
	}
	return nil
}

func (c *command) usages() (lines []string) {
	for _, form := range c.forms {
		lines = append(lines, strings.TrimSpace("weblock "+c.name+" "+form))
	}
	return lines
}

func (c *command) usageError() error {
	return usageError("usage: %s", strings.Join(c.usages(), ", or "))
}

func (c *command) checkFlags(flags *pflag.FlagSet) (err error) {
	flags.Visit(func(f *pflag.Flag) {
		if !slices.Contains(commonFlags, f.Name) && !slices.Contains(c.flags, f.Name) {
			err = usageError("%s has no flag --%s; see weblock %[1]s --help", c.name, f.Name)
		}
	})
	return err
}
