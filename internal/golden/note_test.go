package golden

import (
	"context"
	"hash/crc32"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/tests/must"
)

// checkCursorNote stores a note in a copy of a journal, since the stored journals have none.
func (m *manual) checkCursorNote(g journal) {
	const text = "where the events went"
	ctx, dir := context.Background(), copyOf(m.T, g.name)
	r := must.Get(daybook.OpenReader(dir, daybook.ReadOptions{}))
	must.Get(r.SwapCursor(ctx, "noted", daybook.CursorState{}, daybook.CursorState{Note: text}))
	if err := r.SetCursor(ctx, "noted", 1); err != nil {
		m.Fatal(err)
	}

	note := m.read("A cursor's note 1", files(dir)["cursors/noted+note"])
	note.isHex("journal id", g.id)
	note.is("flags", 1<<m.number(`flags: bit (\d) is set if`))
	note.is("length of the text", uint64(len(text)))
	note.is("checksum of the text", uint64(crc32.Checksum([]byte(text), crc32.MakeTable(crc32.Castagnoli))))
	must.Equal(m.T, "the text", string(note.field("the text")), text)
}
