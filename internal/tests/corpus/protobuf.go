package corpus

import (
	"encoding/json"
	"math"
	"time"

	"google.golang.org/protobuf/encoding/protowire"
)

// EventAsProtobuf turns a line of the exchange's events into the wire format of this message,
// with prices in ten-thousandths:
//
//	message Event {
//	  uint64 seq = 1; uint64 input = 2; google.protobuf.Timestamp time = 3; Type type = 4;
//	  string symbol = 5; string account = 6; uint64 id = 7; Side side = 8; int64 price = 9;
//	  int64 qty = 10; string tif = 11; string reason = 12;
//	  Party maker = 14; Party taker = 15;
//	}
//	message Party { string account = 1; uint64 id = 2; }
func EventAsProtobuf(line []byte) (b []byte, err error) {
	var e struct {
		Seq, Input, ID                           uint64
		Time                                     time.Time
		Type, Symbol, Account, Side, Tif, Reason string
		Price, Qty                               float64 `json:",string"`
		MakerAccount                             string  `json:"maker_account"`
		MakerID                                  uint64  `json:"maker_id"`
		TakerAccount                             string  `json:"taker_account"`
		TakerID                                  uint64  `json:"taker_id"`
	}
	if err := json.Unmarshal(line, &e); err != nil {
		return nil, err
	}
	number := func(b []byte, field protowire.Number, v uint64) []byte {
		if v == 0 {
			return b
		}
		return protowire.AppendVarint(protowire.AppendTag(b, field, protowire.VarintType), v)
	}
	section := func(b []byte, field protowire.Number, content string) []byte {
		if content == "" {
			return b
		}
		return protowire.AppendString(protowire.AppendTag(b, field, protowire.BytesType), content)
	}
	enums := map[string]uint64{"accepted": 1, "cancelled": 2, "reduced": 3, "trade": 4, "buy": 1, "sell": 2}
	b = number(number(b, 1, e.Seq), 2, e.Input)
	b = section(b, 3, string(number(number(nil, 1, uint64(e.Time.Unix())), 2, uint64(e.Time.Nanosecond()))))
	b = section(section(number(b, 4, enums[e.Type]), 5, e.Symbol), 6, e.Account)
	b = number(number(number(b, 7, e.ID), 8, enums[e.Side]), 9, uint64(math.Round(e.Price*1e4)))
	b = section(section(number(b, 10, uint64(e.Qty)), 11, e.Tif), 12, e.Reason)
	b = section(b, 14, string(number(section(nil, 1, e.MakerAccount), 2, e.MakerID)))
	return section(b, 15, string(number(section(nil, 1, e.TakerAccount), 2, e.TakerID))), nil
}
