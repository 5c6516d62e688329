package main

import (
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"time"

	"github.com/weblock/weblock/internal/testkit/redistest"
)

// slack is how long a race may overrun before its workers are killed.
const slack = 30 * time.Second

var errOverlap = errors.New("holds overlapped")

// race runs one contender once, in fresh processes that each get a copy of j.
func race(ctx context.Context, server *redistest.Server, j job) (figures, error) {
	ctx, cancel := context.WithTimeout(ctx, j.Duration+slack)
	defer cancel()
	err := server.Do("flushall").Err()
	if err != nil {
		return figures{}, err
	}
	if j.Board, err = createBoard(j.Load.keys()); err != nil {
		return figures{}, err
	}
	defer os.Remove(j.Board)

	var team []*process
	for j.Process = 0; j.Process < j.Load.Processes; j.Process++ {
		p, err := startProcess(ctx, j)
		if err != nil {
			return figures{}, err
		}
		defer p.stop()
		team = append(team, p)
		j.CPUProfile = ""
	}
	return supervise(ctx, server, team, j)
}

func supervise(ctx context.Context, server *redistest.Server, team []*process, j job) (figures, error) {
	begin := time.Now().Add(20 * time.Millisecond)
	for _, p := range team {
		if err := p.enc.Encode(begin); err != nil {
			return figures{}, err
		}
	}
	before, errBefore := cpuAt(ctx, server, begin.Add(j.Load.warmUp()))
	after, errAfter := cpuAt(ctx, server, begin.Add(j.Load.warmUp()+j.Duration))
	if err := errors.Join(errBefore, errAfter); err != nil {
		return figures{}, err
	}
	var total tally
	for _, p := range team {
		var own tally
		if err := p.dec.Decode(&own); err != nil {
			return figures{}, fmt.Errorf("a worker gave no result: %w", err)
		}
		total.add(own)
	}
	if total.Overlaps > 0 {
		return figures{}, fmt.Errorf("%w %d times", errOverlap, total.Overlaps)
	}
	return summarize(total, j.Duration, after-before)
}

// cpuAt waits until when, and returns the CPU time that the server has used.
func cpuAt(ctx context.Context, server *redistest.Server, when time.Time) (time.Duration, error) {
	select {
	case <-time.After(time.Until(when)):
	case <-ctx.Done():
		return 0, ctx.Err()
	}
	info, err := server.Info("cpu")
	if err != nil {
		return 0, err
	}
	user, errUser := strconv.ParseFloat(info["used_cpu_user"], 64)
	system, errSystem := strconv.ParseFloat(info["used_cpu_sys"], 64)
	return time.Duration((user + system) * float64(time.Second)), errors.Join(errUser, errSystem)
}

// process is a worker, seen from outside. If this program dies, the worker still
// stops at the end of its race.
type process struct {
	cmd *exec.Cmd
	enc *gob.Encoder
	dec *gob.Decoder
}

// startProcess returns once the worker is ready to begin.
func startProcess(ctx context.Context, j job) (*process, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	cmd := exec.CommandContext(ctx, self)
	cmd.Env, cmd.Stderr = append(os.Environ(), workerEnv+"=1"), os.Stderr
	in, errIn := cmd.StdinPipe()
	out, errOut := cmd.StdoutPipe()
	if err := errors.Join(errIn, errOut); err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	p := &process{cmd: cmd, enc: gob.NewEncoder(in), dec: gob.NewDecoder(out)}
	var ready bool
	if err := errors.Join(p.enc.Encode(j), p.dec.Decode(&ready)); err != nil {
		p.stop()
		return nil, fmt.Errorf("a worker did not start: %w", err)
	}
	return p, nil
}

// stop ends a worker, whose result has been read or is no longer wanted.
func (p *process) stop() {
	_ = p.cmd.Process.Kill()
	_ = p.cmd.Wait()
}
