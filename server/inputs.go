package server

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/danielgtaylor/huma/v2"
)

const inputsPath, batchPath = "/v1/inputs", "/v1/inputs/batch"

// An InputFormat is a machine's own way to write one or many inputs in a JSON body.
type InputFormat struct {
	// Parse calls add for each input, and stops at its error. add copies the input. array says
	// that the answer is to be an array, and must be right beside an error too. Any error of
	// Parse's own is sent with the status 400.
	Parse func(body []byte, add func(input []byte) error) (array bool, err error)
	// Noun is what messages call an input: "input" unless set.
	Noun string
	// Schema, if set, names the schema of one input among [OpenAPI.Schemas].
	Schema string
}

// HandleInputs makes a POST route that submits inputs as /v1/inputs does, with the same answers,
// idempotency keys and rights. Its body may have 4 MiB and 10,000 inputs. Of op, it uses the
// path and the descriptions.
func HandleInputs(op Operation, format InputFormat) Route {
	op.Method, format.Noun = http.MethodPost, cmp.Or(format.Noun, "input")
	return Route{op, func(s *Server) {
		one := new(huma.Schema)
		if format.Schema != "" {
			one.Ref = schemaPrefix + format.Schema
		}
		route := &inputRoute{InputFormat: format, maxBody: maxBodyBytes, many: true}
		s.addInputRoute(op.described(), route, jsonType, oneOrMany(one), oneOrMany(schemaOf[resultSchema](s)))
	}}
}

// An inputRoute is a route that submits.
type inputRoute struct {
	InputFormat
	maxBody int
	// many says that a body may have more than one input.
	many bool
}

// addInputRoute only describes the route to huma. [Server.dispatch] calls it directly, which is
// faster, and keeps its numbers away from floating point.
func (s *Server) addInputRoute(op huma.Operation, route *inputRoute, mediaType string, body, answer *huma.Schema) {
	if route.Parse == nil || strings.Contains(op.Path, "{") {
		panic("it needs Parse, and a path without parameters")
	}
	s.mux.HandleFunc("POST "+op.Path, s.unrouted) // which only keeps any other route from taking its place
	s.inputRoutes[op.Path] = route
	op.RequestBody = &huma.RequestBody{Required: true, Content: map[string]*huma.MediaType{mediaType: {Schema: body}}}
	op.Parameters = []*huma.Param{
		{Name: keyHeader, In: "header", Schema: &huma.Schema{Type: huma.TypeString}, Description: keyDescription},
		{Name: "form", In: "query", Schema: &huma.Schema{Type: huma.TypeString, Enum: []any{rawForm}}, Description: "raw gives each event as a RawEvent."},
	}
	op.Responses = s.responses(jsonType, answer)
	op.Responses["200"].Headers = map[string]*huma.Param{
		repeatHeader: {Schema: &huma.Schema{Type: huma.TypeString}, Description: "true if the key was known, and this is the first answer again."},
	}
	op.Responses["422"] = &huma.Response{Description: "The idempotency key came with other inputs before", Content: op.Responses["default"].Content}
	s.secure(&op, s.submitters())
	s.api.OpenAPI().AddOperation(&op)
}

func (s *Server) addInputs() {
	const description = "An input that the machine turns down with an event gives 200. An error's outcome says whether anything may have been applied."
	result, largest := schemaOf[resultSchema](s), s.journal.MaxRecordSize()
	one := InputFormat{Noun: "input", Parse: func(body []byte, add func([]byte) error) (bool, error) { return false, s.addParsed(body, add) }}
	s.addInputRoute(huma.Operation{
		OperationID: "submit-input", Method: http.MethodPost, Path: inputsPath, Summary: "Submit one input",
		Description: "The body is the input, whatever its type. The answer comes once it is durable. " + description,
	}, &inputRoute{InputFormat: one, maxBody: max(largest, maxBodyBytes)}, "*/*", &huma.Schema{Type: huma.TypeString, Format: "binary"}, result)

	many := InputFormat{Noun: "input", Parse: func(body []byte, add func([]byte) error) (bool, error) {
		return true, parseBatch(body, func(item []byte) error { return s.addParsed(item, add) })
	}}
	// The largest input must fit in base64, and many small ones must fit however small that is.
	maxBody := max(largest/2*3, maxBodyBytes)
	s.addInputRoute(huma.Operation{
		OperationID: "submit-inputs", Method: http.MethodPost, Path: batchPath, Summary: "Submit many inputs",
		Description: "The array is checked whole first, and its inputs share an fsync. " + description,
	}, &inputRoute{InputFormat: many, maxBody: maxBody, many: true}, jsonType, manyOf(schemaOf[batchItem](s)), manyOf(result))
}

func (s *Server) addParsed(input []byte, add func([]byte) error) (err error) {
	if parse := s.opts.Service.ParseInput; parse != nil {
		if input, err = parse(input); err != nil {
			return err
		}
	}
	return add(input)
}

// A batchItem is one input of a batch.
type batchItem struct {
	Base64 *string         `json:"base64,omitempty" nullable:"false" doc:"Any bytes. An item has exactly one of the three fields."`
	Text   *string         `json:"text,omitempty" nullable:"false" doc:"Text, which is logged as UTF-8."`
	JSON   json.RawMessage `json:"json,omitempty" doc:"Any JSON value, which is logged as it is written."`
}

var errItem = errors.New(`it must be an object with exactly one of the fields "base64", "text" and "json"`)

// An arrayError is a fault of the body as a whole, and of none of its inputs.
type arrayError string

func (e arrayError) Error() string { return string(e) }

// parseBatch reads an array of [batchItem].
func parseBatch(body []byte, add func([]byte) error) error {
	decoder := json.NewDecoder(bytes.NewReader(bytes.TrimPrefix(body, []byte("\uFEFF"))))
	if token, _ := decoder.Token(); token != json.Delim('[') {
		return arrayError(`the body must be a JSON array, as in [{"text": "first"}, {"base64": "AQI="}]`)
	}
	for decoder.More() {
		input, err := parseItem(decoder)
		if err != nil {
			return err
		}
		if err := add(input); err != nil {
			return err
		}
	}
	if token, _ := decoder.Token(); token != json.Delim(']') {
		return arrayError("the array has no closing bracket")
	}
	if _, err := decoder.Token(); !errors.Is(err, io.EOF) {
		return arrayError("there is more after the array")
	}
	return nil
}

// parseItem goes by tokens, since decoding a struct would take the last of two equal fields.
func parseItem(decoder *json.Decoder) (input []byte, err error) {
	if token, err := decoder.Token(); token != json.Delim('{') || !decoder.More() {
		return nil, cmp.Or(err, errItem)
	}
	field, err := decoder.Token()
	var value json.RawMessage
	if err == nil {
		err = decoder.Decode(&value)
	}
	if err != nil {
		return nil, err
	}
	if token, err := decoder.Token(); token != json.Delim('}') {
		return nil, cmp.Or(err, errItem)
	}
	var text string
	switch {
	case field == "json":
		return value, nil
	case field != "text" && field != "base64":
		return nil, errItem
	case value[0] != '"' || !utf8.Valid(value) || json.Unmarshal(value, &text) != nil:
		return nil, fmt.Errorf("%q must be a string in UTF-8", field)
	case hasLoneSurrogate(value):
		return nil, fmt.Errorf("%q has half of a surrogate pair, which UTF-8 cannot hold", field)
	case field == "text":
		return []byte(text), nil
	}
	return base64.StdEncoding.DecodeString(text)
}

// hasLoneSurrogate finds, in a valid JSON string, the escapes that package json silently replaces.
func hasLoneSurrogate(quoted []byte) bool {
	// unit returns the code unit of a \u escape at the start of text, or 0.
	unit := func(text []byte) rune {
		if !bytes.HasPrefix(text, []byte(`\u`)) {
			return 0
		}
		n, _ := strconv.ParseUint(string(text[2:6]), 16, 16)
		return rune(n)
	}
	for at := bytes.IndexByte(quoted, '\\'); at >= 0; at = bytes.IndexByte(quoted, '\\') {
		switch first := unit(quoted[at:]); {
		case !utf16.IsSurrogate(first):
			quoted = quoted[at+2:]
		case utf16.DecodeRune(first, unit(quoted[at+6:])) == utf8.RuneError:
			return true
		default:
			quoted = quoted[at+12:]
		}
	}
	return false
}
