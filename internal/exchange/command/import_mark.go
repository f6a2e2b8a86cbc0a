package command

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"time"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/exchange"
	"github.com/daybook/daybook/internal/exchange/lobster"
	"github.com/daybook/daybook/internal/exchange/orderfile"
	"github.com/daybook/daybook/internal/vfs"
)

// importFile is in the folder of a journal into which LOBSTER files have been loaded.
const importFile = "IMPORTED"

// An importMark says where the latest import of each symbol ended. An import is refused
// beside a trader's orders, so all that were open in the symbol then are an import's. Their
// accounts cannot prove that, since a trader may be called "buyers" too.
type importMark struct {
	Journal string               `json:"journal"`
	Symbols map[string]importEnd `json:"symbols"`
}

// An importEnd is the last input of an import. Its time shows whether the folder has been
// rolled back since, and has another input under that seq.
type importEnd struct {
	Seq  uint64    `json:"seq"`
	Time time.Time `json:"time"`
}

// readImportMark returns an empty mark if the folder has none, or that of an unrelated journal.
func readImportMark(dir string, info daybook.Info) (importMark, error) {
	text, err := os.ReadFile(filepath.Join(dir, importFile))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return importMark{}, err
	}
	var mark importMark
	readable := json.Unmarshal(text, &mark) == nil
	if parent, forked := findAncestor(info, mark.Journal); forked {
		mark.Journal = info.Journal
		maps.DeleteFunc(mark.Symbols, func(_ string, end importEnd) bool { return end.Seq > parent.Input })
	}
	if !readable || mark.Journal != info.Journal || mark.Symbols == nil {
		mark = importMark{Journal: info.Journal, Symbols: make(map[string]importEnd)}
	}
	return mark, nil
}

// forgetImport removes the mark of symbol before another import of it writes. If that one is
// killed, the old mark would make its orders a trader's.
func forgetImport(ctx context.Context, reader *daybook.Reader, dir string, symbol exchange.Name) error {
	info, err := reader.Info(ctx)
	if err != nil {
		return err
	}
	mark, err := readImportMark(dir, info)
	if _, isMarked := mark.Symbols[symbol.String()]; err != nil || !isMarked {
		return err
	}
	delete(mark.Symbols, symbol.String())
	return mark.write(dir)
}

// recordImport notes that the journal's last input ends an import of symbol.
func recordImport(ctx context.Context, journal *daybook.Journal, dir string, symbol exchange.Name) error {
	info, err := journal.Reader().Info(ctx)
	if err != nil {
		return err
	}
	mark, err := readImportMark(dir, info)
	if err != nil {
		return err
	}
	for input, err := range journal.Reader().Inputs(ctx, journal.Durable().Input) {
		if err != nil {
			return err
		}
		mark.Symbols[symbol.String()] = importEnd{Seq: input.Seq, Time: input.Time}
	}
	return mark.write(dir)
}

func (m importMark) write(dir string) error {
	text, err := json.Marshal(m)
	if err != nil {
		return err
	}
	return vfs.Publish(vfs.OS, vfs.Draft{Path: filepath.Join(dir, importFile), Write: vfs.Bytes(append(text, '\n'))})
}

// checkNoTraders refuses to import a symbol in which an open order is not an import's.
func checkNoTraders(ctx context.Context, reader *daybook.Reader, dir string, engine *exchange.Engine, symbol exchange.Name) error {
	_, hasBids := engine.Best(symbol, exchange.Buy)
	_, hasAsks := engine.Best(symbol, exchange.Sell)
	if !hasBids && !hasAsks {
		return nil
	}
	order, found, err := findTradersOrder(ctx, reader, dir, engine, symbol)
	switch {
	case err != nil:
		return fmt.Errorf("cannot tell whose the open orders in %s are: %w", symbol, err)
	case found:
		return &orderfile.Error{Err: lobster.RefuseBeside(order)}
	}
	return nil
}

// findTradersOrder looks for an order in symbol that is still open, and that came after the
// symbol's last import.
//
// That import may have left no mark: it was killed, or the journal is a copy. So an order
// also counts as imported if it has an import's accounts, which the converter checks, its
// tick and lot, and a time before the journal began, which no posted order can have.
func findTradersOrder(ctx context.Context, reader *daybook.Reader, dir string, engine *exchange.Engine, symbol exchange.Name) (_ exchange.OpenOrder, found bool, _ error) {
	info, err := reader.Info(ctx)
	if err != nil {
		return exchange.OpenOrder{}, false, err
	}
	end, err := lastImport(ctx, reader, dir, info, symbol)
	if err != nil {
		return exchange.OpenOrder{}, false, err
	}
	listing, _ := engine.Listing(symbol)
	mayBeUnmarked := end == 0 && lobster.HasImportTerms(listing)
	start, err := reader.Start(ctx)
	if err != nil {
		return exchange.OpenOrder{}, false, err
	}
	for input, err := range reader.Inputs(ctx, max(end+1, start.FirstInput)) {
		if err != nil {
			return exchange.OpenOrder{}, false, err
		}
		c, err := exchange.DecodeCommand(input.Data)
		if err != nil || c.Type != exchange.Order || c.Symbol != symbol || mayBeUnmarked && input.Time.Before(info.Created) {
			continue
		}
		if order, isOpen := engine.Order(c.Account, c.ID); isOpen && order.Symbol == symbol {
			return order, true, nil
		}
	}
	return exchange.OpenOrder{}, false, nil
}

// lastImport returns the seq at which the mark says that the last import of symbol ended, or 0.
func lastImport(ctx context.Context, reader *daybook.Reader, dir string, info daybook.Info, symbol exchange.Name) (uint64, error) {
	mark, err := readImportMark(dir, info)
	end := mark.Symbols[symbol.String()]
	if err != nil || end.Seq == 0 {
		return 0, err
	}
	for input, err := range reader.Inputs(ctx, end.Seq) {
		if gone, ok := errors.AsType[*daybook.PrunedError](err); ok {
			return gone.FirstInput - 1, nil
		}
		if err != nil || !input.Time.Equal(end.Time) {
			return 0, err
		}
		return end.Seq, nil
	}
	return 0, nil
}
