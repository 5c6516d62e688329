// Command weblock shows, frees and takes the locks of package weblocker, and checks that Redis is
// fit to keep them. Run "weblock --help" for its commands.
//
// docs/command.md says how to use them, and this page has the details.
//
// # Output
//
// Results go to stdout. Errors, questions and logs go to stderr, where NO_COLOR turns colour off.
// Text with a space, a quote, a backslash, a control character or invalid UTF-8 is printed as a Go
// string literal, so that it cannot act on a terminal. With --quoted you can give an id, --value or
// --host in that form.
//
// In list, DETAILS is the start of the metadata, or of the value if another kind of client wrote
// it. A hold is one line, for the process at work, and its DETAILS start with who first took the
// lock and how many others are at work. show numbers a waiter where its position is certain.
//
// release asks only if both stdin and stderr are a terminal. With an empty --prefix, as from an
// unset shell variable, any key of the application can look like a lock. A value that is not
// weblock's is then freed only if --value names it.
//
// # Signals and child processes
//
// Under run, the command has a process group of its own, and the lock covers that whole group. The
// grace is the time from SIGTERM to SIGKILL, which --grace sets.
//
//   - If weblock gets INT, TERM, HUP, QUIT, USR1, USR2 or ALRM while it waits, it leaves the queue
//     and exits. While the command runs, the group gets the signal, and the lock is held until the
//     group has ended.
//   - If the command exits and leaves processes behind, the lock is held until they end, and after
//     250 ms a warning says so. But if a signal killed the command, or weblock has had INT, TERM,
//     HUP or QUIT, they get SIGTERM, and SIGKILL after the grace.
//   - If the lock is released by force or its key is gone, the group gets SIGTERM, and SIGKILL
//     after the grace. Another holder may already be running.
//   - The same happens when --max-hold passes, but the lock is held until the group has ended. If
//     the group will not die, renewal stops 5 s after the SIGKILL and the lease runs out.
//   - If renewals keep failing, SIGTERM comes when the lease has only the grace or a third of the
//     TTL left, whichever is less. SIGKILL comes as the lease ends, before anyone else can hold the
//     lock.
//   - If Redis cannot be told of the release, weblock warns, and exits with the command's own code.
//     The lock expires with its TTL.
//   - If weblock's stderr is a closed pipe, it carries on without its messages, and releases the
//     lock. The command gets SIGPIPE as usual if it writes.
//   - If weblock is killed with SIGKILL, a second process, weblock-guard, kills the group. The lock
//     expires with its TTL.
//
// Each process gets one signal to stop, and then its grace, since many tools skip their clean-up on
// a second. So weblock adds no SIGTERM to one that it has sent or passed on. After a SIGINT, only
// leftover processes that ignore it get SIGTERM, such as a shell's background jobs (outside Linux,
// all of them do). A signal that you repeat is passed on again. weblock cannot signal another
// user's processes.
//
// In a terminal the command can read the keyboard. Ctrl-C reaches it once, and ends an enclosing
// script or loop as usual. Ctrl-Z is refused, since a suspended holder would either lose the lock
// or block the fleet. A background job that needs the terminal waits for fg, and holds the lock
// meanwhile.
//
// On Windows a job object takes the place of the group. The command is ended with no grace period,
// and a process that it starts in its first instant may escape. The tests run on Linux; for macOS
// and Windows the command is only compiled.
//
// # Hold tokens
//
//   - --lend puts the hold token in the command's WEBLOCK_TOKEN, in place of any that was there.
//     Without it the variable is passed on unchanged. A nested run recognises its parents by
//     WEBLOCK_ENCLOSING, which holds no secret.
//   - run --resume gives the command the hold's fencing token, and leaves the parking as it is
//     however the command ends. It refuses --shared, --limit and --min-hold.
//   - If acquire cannot print the hold token, it frees the lock.
//   - A missing hold token gives exit code 64. A wrong one, or one whose hold has ended, gives 77,
//     as does a second finish. Neither changes anything.
//
// # The doctor's checks
//
// doctor writes only one test lock, in the namespace weblock-doctor. No fix needs CONFIG SET, which
// managed services forbid. A check is unknown when the server refuses both INFO and CONFIG GET.
// These are failed or unsafe:
//
//   - connection: a server is down, even one that a quorum can spare.
//   - server: it is a replica, or a cluster node or sentinel named as a plain server of a quorum.
//   - eviction: maxmemory is set, and the policy can evict locks.
//   - acl: a key or a command that every lock needs is forbidden.
//   - independence: two URLs of a quorum are one server.
//   - trial lock: it cannot be taken, read, extended and released.
//   - shared lock: a writer enters beside a reader. This is left out on a quorum, and if the ACL
//     forbids shared locks.
//   - hand-off: two lockers cannot pass the test lock back and forth.
//
// These are warnings:
//
//   - server: it is older than Redis 6.2.
//   - round trip: the median of five is over 10 ms.
//   - eviction: the policy can evict locks but there is no maxmemory, or memory is over 90% full.
//   - persistence: a restart or a power cut forgets held locks. That is so without all of
//     "appendonly yes", "appendfsync always" and "no-appendfsync-on-rewrite no".
//   - replicas: a failover can lose a lock, or Sentinel has no replica.
//   - acl: shared locks or listing are forbidden.
//   - pub/sub: no message gets through, so waiters poll.
//   - database: a cluster's URL names a database, which is ignored.
//   - hand-off: a waiter is not woken within --timeout of a release, so a busy lock passes on only
//     at each poll.
//
// # JSON
//
// show --json prints one lock, and list --json an array of them:
//
//	{
//	  "namespace": "project",
//	  "id": "42",
//	  "held": true,
//	  "mode": "exclusive",
//	  "holders": [
//	    {
//	      "host": "web-1",
//	      "pid": 27336,
//	      "asked": "2026-12-25T06:48:33.139Z",
//	      "mode": "exclusive",
//	      "meta": {"job": "export"},
//	      "value": "locked:host=web-1:pid=27336:...",
//	      "ttl_ms": 27910,
//	      "held_ms": 2090,
//	      "held_exact": true
//	    }
//	  ],
//	  "waiters": [],
//	  "waiter_count": 0,
//	  "waiters_at_least": false
//	}
//
// The other fields and commands are these:
//
//   - A waiter has "waited_ms" in place of "ttl_ms". "limit", "resting", "parked", "held_ms",
//     "slow" and "behind" (how many more wait in a waiter's process) appear where they apply.
//   - "held_exact" is false if "held_ms" is absent or may include the wait.
//   - In a hold that has a hold token, the holder is the process at work, though "value" stays the
//     lock's. "taken_by" is whoever first took the lock, if that is somebody else, and "others"
//     lists the other participants at work.
//   - A lock in a deadlock has "deadlock": a list of links, each with "namespace", "id", "holder",
//     "place" and "waits_for".
//   - Another kind of client's holder has only "mode", "value", "held_exact" and "ttl_ms", which is
//     -1 if the key never expires.
//   - Control characters are written as JSON escapes. A byte that is not UTF-8 is shown as the text
//     \xNN. An id or a value that has one also comes exactly, in "id_base64" or "value_base64".
//   - release --json prints {"released": [...], "gone": [...]}, each entry with "namespace", "id"
//     and "holder". "gone" has the holders that had released the lock or passed it on meanwhile.
//   - doctor --json prints {"ok": true, "checks": [...]}, each check with "server", "check",
//     "status", "detail" and perhaps "fix".
//
// # How it works
//
// main parses the command line into an app (args.go, flags.go), and calls the method that
// the table in commands.go names. That method opens an ordinary locker (connect.go), and
// returns an error, from which exit.go derives the exit code. Every message goes through
// the logger of log.go, which removes passwords and control characters.
//
//   - list and show read locks (inspect.go), and print them as text or JSON.
//   - release shows the holders, asks, and evicts each by its value (release.go).
//   - doctor checks each primary without writing (doctor_server.go, doctor_acl.go), and
//     then takes a real lock (doctor_locks.go).
//   - run waits for the lock (run.go), and starts the command as a job, which is a process
//     group, or on Windows a job object (job_*.go). A supervisor stops the job before the
//     lease can end, and keeps the lock until the whole job has ended (supervise.go). On
//     Unix the job borrows the terminal (terminal_unix.go), and a guard process kills the
//     job if weblock itself is killed (guard_unix.go).
//   - acquire, run --resume and finish carry one hold across several processes, by its hold
//     token (holdtoken.go). A caller that is about to wait for its own hold is warned (nested.go).
package main
