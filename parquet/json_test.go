package parquet

import (
	"bytes"
	"encoding/json"
	"math/big"
	"regexp"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/daybook/daybook/internal/tests/must"
)

func FuzzScannerAgreesWithPackageJSON(f *testing.F) {
	for _, seed := range []string{
		`{}`, `{"a":1,}`, `{"a":01}`, `{"a":-1.50E+2, "b" : [{"c":"}"}],"d":null}`, `{"\u00e9\n":"\ud83d\ude00\ud83d\/"}`, `{"a":"\x"}`,
		`{"a":18446744073709551615,"b":0.000e9,"c":1200e-4}`, `{"a":[}]}`, "\x00", `"`, `{"a":true}x`,
	} {
		f.Add([]byte(seed), uint8(2))
	}
	hugeExponent := regexp.MustCompile(`[eE][-+]?\d{4}`)
	f.Fuzz(func(t *testing.T, text []byte, scale uint8) {
		ok := scanObject(text, func(_, value []byte) {
			var want string
			if got, ok := unquote(value, new([]byte)); ok {
				must.Succeed(t, json.Unmarshal(value, &want))
				must.Equal(t, "the string", string(got), want)
			}
			if numberEnd(value, 0) == 0 || hugeExponent.Match(value) {
				return
			}
			exact, _ := new(big.Rat).SetString(string(value))
			exact.Mul(exact, new(big.Rat).SetInt(new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(scale%19)), nil)))
			magnitude, negative, ok := scaleNumber(value, int(scale%19))
			size := new(big.Int).Abs(exact.Num())
			must.Equal(t, "whether the number fits", ok, exact.IsInt() && size.IsUint64())
			if ok && (magnitude != size.Uint64() || negative != (exact.Sign() < 0)) {
				t.Fatalf("%s gives %d, negative %t", value, magnitude, negative)
			}
		})
		isObject := strings.HasPrefix(strings.TrimLeft(string(text), " \t\r\n"), "{")
		must.Equal(t, "whether it is an object", ok, isObject && json.Valid(text) && utf8.Valid(text))

		var kept struct {
			Text   string
			Base64 []byte
		}
		must.Succeed(t, json.Unmarshal(appendUndecoded(nil, text), &kept))
		must.Equal(t, "whether every byte is kept", bytes.Equal(append(kept.Base64, kept.Text...), text), true)
	})
}
