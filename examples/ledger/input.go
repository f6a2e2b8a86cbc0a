package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"unicode/utf8"
)

// maxSeconds is how long a hold may last: 30 days.
const maxSeconds = 30 * 24 * 60 * 60

// An input is one of these. A transfer may leave its type out.
//
//	{"type":"transfer","from":"ann","to":"bob","cents":500}
//	{"type":"hold","from":"ann","to":"bob","cents":500,"seconds":60}  sets the money aside for bob
//	{"type":"capture","to":"bob","hold":7}                            completes the hold that input 7 made
//	{"type":"expire"}                                                 returns the holds whose time has come
type input struct {
	Type string `json:"type,omitempty"`
	payment
	Seconds int64  `json:"seconds,omitempty"`
	Hold    uint64 `json:"hold,omitempty"`
}

type payment struct {
	From  string `json:"from,omitempty"`
	To    string `json:"to,omitempty"`
	Cents int64  `json:"cents,omitempty"`
}

// parse reads an input, and checks that it has the fields of its type and no others.
func parse(data []byte) (in input, err error) {
	if err := decode(data, &in); err != nil {
		return in, err
	}
	pays := in.From != "" && in.To != "" && in.Cents > 0 && in.Hold == 0
	var valid bool
	var rule string
	switch in.Type {
	case "transfer", "":
		valid, rule = pays && in.Seconds == 0, "a transfer has only from, to, and cents above zero"
	case "hold":
		valid, rule = pays && in.Seconds > 0 && in.Seconds <= maxSeconds, "a hold has only from, to, cents above zero, and seconds from 1 to 30 days' worth"
	case "capture":
		valid, rule = in.To != "" && in.Hold != 0 && in.From == "" && in.Cents == 0 && in.Seconds == 0, "a capture has only to and hold"
	case "expire":
		valid, rule = in == input{Type: "expire"}, "an expire has only its type"
	default:
		rule = fmt.Sprintf("the type %.40q is not transfer, hold, capture or expire", in.Type)
	}
	if !valid {
		return in, errors.New(rule)
	}
	return in, nil
}

// decode refuses unknown fields: history would keep them, and a later version might
// give them a meaning.
func decode[T any](data []byte, into *T) error {
	if !json.Valid(data) || !utf8.Valid(data) {
		return errors.New("an input is one JSON object, in UTF-8")
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	return decoder.Decode(into)
}
