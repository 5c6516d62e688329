package main

import (
	"errors"
	"os"
	"sync/atomic"
	"unsafe"

	"github.com/edsrzf/mmap-go"
)

// seat is one key's place on the board. It fills a cache line, so that keys do
// not slow each other.
type seat struct {
	holders     atomic.Int32
	lastProcess atomic.Int32
	_           [56]byte
}

// enter reports whether someone else is inside, and whether another process was last.
func (s *seat) enter(process int32) (overlap, crossed bool) {
	return s.holders.Add(1) != 1, s.lastProcess.Swap(process) != process
}

func (s *seat) leave() { s.holders.Add(-1) }

// board is memory that all workers of a race share, through a mapped file. It
// catches overlapping holds with no clock, for three atomic operations a hold.
type board []seat

// createBoard returns the path of a new board. The caller removes it.
func createBoard(keys int) (string, error) {
	file, err := os.CreateTemp("", "weblock-bench-")
	if err != nil {
		return "", err
	}
	return file.Name(), errors.Join(file.Truncate(int64(keys)*int64(unsafe.Sizeof(seat{}))), file.Close())
}

// openBoard maps the board until the process exits.
func openBoard(path string) (board, error) {
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	memory, err := mmap.Map(file, mmap.RDWR, 0)
	if err != nil {
		return nil, err
	}
	first := (*seat)(unsafe.Pointer(&memory[0]))
	return unsafe.Slice(first, len(memory)/int(unsafe.Sizeof(seat{}))), nil
}
