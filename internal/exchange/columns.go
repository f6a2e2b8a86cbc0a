package exchange

import "github.com/daybook/daybook/parquet"

// The columns of both tables, and then those that only events have. Their names and values are those of the JSON.
const (
	columnType = iota
	columnSymbol
	columnAccount
	columnID
	columnSide
	columnPrice
	columnQty
	columnTIF
	columnExpires
	columnTick
	columnLot
	columnMakerAccount
	columnMakerID

	columnTakerAccount
	columnTakerID
	columnReason
)

var columns = []parquet.Column{
	columnType:         parquet.Text("type"),
	columnSymbol:       parquet.Text("symbol"),
	columnAccount:      parquet.Text("account"),
	columnID:           parquet.Int("id"),
	columnSide:         parquet.Text("side"),
	columnPrice:        parquet.Decimal("price", decimalPlaces),
	columnQty:          parquet.Decimal("qty", decimalPlaces),
	columnTIF:          parquet.Text("tif"),
	columnExpires:      parquet.Time("expires"),
	columnTick:         parquet.Decimal("tick", decimalPlaces),
	columnLot:          parquet.Decimal("lot", decimalPlaces),
	columnMakerAccount: parquet.Text("maker_account"),
	columnMakerID:      parquet.Int("maker_id"),
	columnTakerAccount: parquet.Text("taker_account"),
	columnTakerID:      parquet.Int("taker_id"),
	columnReason:       parquet.Text("reason"),
}

// InputTable returns the columns that commands are exported in.
func InputTable() parquet.Table {
	return parquet.Table{Columns: columns[:columnTakerAccount:columnTakerAccount], Fill: fillCommand}
}

// EventTable returns the columns that events are exported in.
func EventTable() parquet.Table { return parquet.Table{Columns: columns, Fill: fillEvent} }

func fillCommand(dst *parquet.Row, data []byte) error {
	var c Command
	if err := c.decode(data); err != nil {
		return err
	}
	r := row{dst}
	r.word(columnType, commandWords, uint8(c.Type))
	r.name(columnSymbol, &c.Symbol)
	r.order(columnAccount, &c.Account, c.ID)
	r.word(columnSide, sideWords, uint8(c.Side))
	r.decimal(columnPrice, c.Price)
	r.decimal(columnQty, c.Qty)
	r.word(columnTIF, tifWords, uint8(c.TIF))
	r.expiry(c.Expires)
	r.decimal(columnTick, c.Tick)
	r.decimal(columnLot, c.Lot)
	r.order(columnMakerAccount, &c.MakerAccount, c.MakerID)
	return nil
}

func fillEvent(dst *parquet.Row, data []byte) error {
	var ev Event
	if err := ev.decode(data); err != nil {
		return err
	}
	r, account := row{dst}, columnAccount
	if ev.Type == Trade {
		account = columnTakerAccount
	}
	r.word(columnType, eventWords, uint8(ev.Type))
	r.name(columnSymbol, &ev.Symbol)
	r.order(account, &ev.Account, ev.ID)
	r.word(columnSide, sideWords, uint8(ev.Side))
	r.decimal(columnPrice, ev.Price)
	r.decimal(columnQty, ev.Qty)
	r.word(columnTIF, tifWords, uint8(ev.TIF))
	r.expiry(ev.Expires)
	r.decimal(columnTick, ev.Tick)
	r.decimal(columnLot, ev.Lot)
	r.order(columnMakerAccount, &ev.MakerAccount, ev.MakerID)
	r.word(columnReason, reasonWords, uint8(ev.Reason))
	return nil
}

// A row leaves out a value that is zero, as an [object] does.
type row struct{ *parquet.Row }

func (r row) word(column int, words []string, v uint8) {
	if v != 0 {
		r.Text(column, []byte(words[v-1]))
	}
}

func (r row) name(column int, n *Name) {
	if n[0] != 0 {
		r.Text(column, n.text())
	}
}

// order sets an account's column, and the id's, which is the next.
func (r row) order(column int, account *Name, id uint64) {
	r.name(column, account)
	if id != 0 {
		r.Int(column+1, int64(id))
	}
}

func (r row) decimal(column int, d Decimal) {
	if d != 0 {
		r.Decimal(column, int64(d))
	}
}

func (r row) expiry(x Expiry) {
	if x != 0 {
		r.Time(columnExpires, x.unixNano())
	}
}
