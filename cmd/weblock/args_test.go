package main

import (
	"runtime"
	"strings"
	"testing"
)

func TestHelpAndVersionNeedNoServer(t *testing.T) {
	t.Parallel()
	c := newCLI(t)
	c.run(0, "--version").says("weblock (devel) " + runtime.Version())
	overview := c.run(0, "--help")
	for _, cmd := range commands {
		overview.says("weblock " + cmd.name)
		help := c.run(0, cmd.name, "-h").says("--redis")
		for _, flag := range cmd.flags {
			help.says("--" + flag)
		}
	}
	c.run(0, "help", "run").says(fenceVariable)
	c.run(exitUsage, "list").says("--redis URL or REDIS_URL")
}

func TestFlagsGoAnywhere(t *testing.T) {
	c, server := onServer(t)
	server.Do("set", "app:doc:-5", "theirs")
	url := "--redis=" + c.urls
	for _, line := range []string{
		url + " --prefix app: --json show doc -- -5",
		"show " + url + " doc --prefix app: --json -- -5",
		`show doc "-5" --quoted --json --prefix=app: ` + url,
	} {
		// The flag outranks the variable.
		if lock := decode[lockJSON](c.at("nonsense").run(0, strings.Fields(line)...)); !lock.Held {
			t.Errorf("%s: got %+v", line, lock)
		}
	}
}

func TestBadUsage(t *testing.T) {
	c, server := onServer(t)
	for want, args := range map[string][]string{
		"name a command":          {},
		"unknown command lst":     {"lst"},
		"unknown flag --jsn":      {"list", "--jsn"},
		"take two dashes":         {"list", "-json"},
		"--prefix needs a value":  {"list", "--prefix"},
		"list has no flag --yes":  {"list", "--yes"},
		"usage: weblock show":     {"show", "doc"},
		"usage: weblock doctor":   {"doctor", "doc"},
		"usage: weblock release":  {"release", "doc", "--yes"},
		"usage: weblock run":      {"run", "doc", "1", "go"},
		"a namespace is":          {"list", "a b"},
		"an id is":                {"show", "doc", strings.Repeat("x", 1025)},
		"the id is empty":         {"release", "--host", "web-1", "", "--yes"},
		"--host is empty":         {"release", "doc", "1", "--host=", "--yes"},
		"not well-formed":         {"show", "doc", `"a`, "--quoted"},
		"its scheme must be":      {"list", "--redis="},
		"at least 3 servers":      {"list", "--redis", c.urls, "--redis", c.urls},
		"inside one process":      {"run", "--redis", "local:", "doc", "1", "--", "true"},
		"vote twice":              {"list", "--redis", c.urls, "--redis", c.urls, "--redis", c.urls},
		"scheme is rediss":        {"list", "--tls-ca", "ca.pem"},
		"--timeout must be":       {"list", "--timeout", "0"},
		"--ttl takes a time":      {"run", "doc", "1", "--ttl", "30", "--", binary},
		"the TTL must be":         {"run", "doc", "1", "--ttl", "0", "--", binary},
		"wait limit is negative":  {"run", "doc", "1", "--wait=-1s", "--", binary},
		"--grace is negative":     {"run", "doc", "1", "--grace=-1s", "--", binary},
		"--max-hold must be":      {"run", "doc", "1", "--max-hold=0", "--", binary},
		"--meta takes NAME=TEXT":  {"run", "doc", "1", "--meta", "x", "--", binary},
		"acquire needs --for":     {"acquire", "doc", "1"},
		"--for must be from":      {"acquire", "doc", "1", "--for=0"},
		"--for takes a time":      {"acquire", "doc", "1", "--for=30"},
		"a quorum has none":       {"acquire", "doc", "1", "--for=1h", "--redis", c.urls, "--redis", c.urls + "/1", "--redis", c.urls + "/2"},
		"leave out --shared":      {"run", "doc", "1", "--lend", "--shared", "--", binary},
		"give --min-hold there":   {"run", "doc", "1", "--resume", "--min-hold=1h", "--", binary},
		"from 0 to 255":           {"run", "doc", "1", "--busy-exit-code=256", "--", binary},
		"both shared and limited": {"run", "doc", "1", "--shared", "--limit", "2", "--", binary},
	} {
		if out := c.run(exitUsage, args...).says(want).stdout.String(); out != "" {
			t.Errorf("%q wrote %q to stdout", args, out)
		}
	}
	wantNoKeys(t, server)
}
