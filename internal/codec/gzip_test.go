package codec

import (
	"bytes"
	"compress/gzip"
	"io"
	"os/exec"
	"testing"

	"github.com/daybook/daybook/internal/segment"
)

func TestGunzipGivesTheSegment(t *testing.T) {
	original := shopSegment(5000, 1)
	for name, c := range map[string]*Codec{"one index member": Gzip, "several index members": withBlockSize(Gzip, 100)} {
		t.Run(name, func(t *testing.T) {
			stored := archive(c, original)
			l, err := c.readLocator(bytes.NewReader(stored), int64(len(stored)))
			if err != nil || (l.blocks*entrySize > 2*pieceSize) != (c != Gzip) {
				t.Fatalf("the archive has %d blocks: %v", l.blocks, err)
			}
			if got, indexErr, err := restore(Gzip, stored); err != nil || indexErr != nil || !bytes.Equal(got, original) {
				t.Errorf("Open: %v, %v", err, indexErr)
			}
			r, err := gzip.NewReader(bytes.NewReader(stored))
			if err != nil {
				t.Fatal(err)
			}
			if got, err := io.ReadAll(r); err != nil || !bytes.Equal(got, original) {
				t.Errorf("compress/gzip gave %d of %d bytes, or others: %v", len(got), len(original), err)
			}
			if _, err := exec.LookPath("gzip"); err != nil {
				t.Skip("there is no gzip program to try as well")
			}
			program := exec.CommandContext(t.Context(), "gzip", "-d")
			program.Stdin = bytes.NewReader(stored)
			if got, err := program.CombinedOutput(); err != nil || !bytes.Equal(got, original) {
				t.Errorf("gzip -d gave %d of %d bytes, or others: %v", len(got), len(original), err)
			}
		})
	}
}

func TestPlainGzipIsRead(t *testing.T) {
	original := shopSegment(20_000, 500)
	var stored bytes.Buffer
	w := gzip.NewWriter(&stored)
	w.Name = "test-00000000000000001000.log"
	if _, err := w.Write(original); err != nil || w.Close() != nil {
		t.Fatal(err)
	}
	r, err := Gzip.Open(bytes.NewReader(stored.Bytes()), int64(stored.Len()))
	if err != nil {
		t.Fatal(err)
	}
	defer r.Close()
	if _, indexed := r.End(); indexed || r.IndexError() != nil {
		t.Errorf("indexed is %v, and the index error %v", indexed, r.IndexError())
	}
	got := r.Header().Append(nil)
	err = eachBatch(segment.NewScanner(r, r.Header(), r.Seek(15_000)), func(b *segment.Batch) error {
		got = append(got, b.Bytes...)
		return nil
	})
	if err != nil || !bytes.Equal(got, original) {
		t.Errorf("read %d of %d bytes, or others: %v", len(got), len(original), err)
	}
}
