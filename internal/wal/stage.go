package wal

import (
	"errors"

	"github.com/daybook/daybook/internal/segment"
	"github.com/daybook/daybook/internal/vfs"
)

// A Stage is how far the writing of a log's last segment has come.
type Stage int

const (
	// Unborn means that the file has no whole header and nothing after it. A crash while the
	// file was being created leaves that, and it does not count as a segment.
	Unborn Stage = iota
	// Created means that the header is sound and nothing follows. The segment before it
	// may not have its seal yet.
	Created
	// Begun means that something was written after the header, so the segment before it
	// is finished.
	Begun
)

// StageOf reads how far a live segment has come.
func StageOf(file vfs.File) (Stage, error) {
	source := NewReader(file)
	defer source.Release()

	head, err := source.Window(0, segment.HeaderSize+segment.BatchHeaderSize)
	if err != nil {
		return 0, err
	}
	_, err = segment.ParseHeader(head)
	_, broken := errors.AsType[*segment.Fault](err)
	head = head[min(len(head), segment.HeaderSize):]
	switch {
	case !isBlank(head[:min(len(head), segment.BatchHeaderSize)]):
		return Begun, nil
	case !broken:
		return Created, nil
	}
	// A zeroed first sector must not make a full segment pass for unborn.
	remains, err := segment.Framer{}.ScanOn(source, segment.Position{Offset: segment.HeaderSize})
	if err != nil || remains.Durable || remains.End > segment.HeaderSize {
		return Begun, err
	}
	return Unborn, nil
}
