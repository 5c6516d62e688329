package main

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"net/http"
	"time"

	"github.com/redis/go-redis/v9"
)

// keepFor lets the projects of a demonstration disappear from a real Redis.
const keepFor = 24 * time.Hour

// projects keeps a version number for each project. It knows nothing of locks.
type projects struct {
	client *redis.Client
	pause  time.Duration
}

type project struct {
	ID      string `json:"id"`
	Version int64  `json:"version"`
}

// An edit is the project as it was written, with the times that the page draws.
type edit struct {
	project
	ReadAt    time.Time `json:"readAt"`
	WrittenAt time.Time `json:"writtenAt"`
}

func (p *projects) show(w http.ResponseWriter, r *http.Request) {
	current, err := p.load(r.Context(), r.PathValue("id"))
	reply(w, r, current, err)
}

func (p *projects) edit(w http.ResponseWriter, r *http.Request) {
	done, err := p.increment(r.Context(), r.PathValue("id"))
	reply(w, r, done, err)
}

// increment reads, pauses and writes, on purpose not atomically. Two that
// overlap both write the same version, and one of them is lost.
func (p *projects) increment(ctx context.Context, id string) (edit, error) {
	readAt := time.Now()
	current, err := p.load(ctx, id)
	if err != nil {
		return edit{}, err
	}
	select {
	case <-time.After(p.pause):
	case <-ctx.Done(): // the lock was lost, or the client left
		return edit{}, context.Cause(ctx)
	}
	current.Version++
	err = p.client.Set(ctx, versionKey(id), current.Version, keepFor).Err()
	return edit{project: current, ReadAt: readAt, WrittenAt: time.Now()}, err
}

func (p *projects) load(ctx context.Context, id string) (project, error) {
	version, err := p.client.Get(ctx, versionKey(id)).Int64()
	if errors.Is(err, redis.Nil) {
		err = nil // a new project is at version 0
	}
	return project{ID: id, Version: version}, err
}

func versionKey(id string) string { return "httpapp:version:" + id }

func reply[T project | edit](w http.ResponseWriter, r *http.Request, body T, err error) {
	if err != nil {
		slog.Warn("request failed", "route", r.Pattern, "error", err)
		http.Error(w, "the project could not be read or written", http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(body) // fails only if there is nobody to tell
}
