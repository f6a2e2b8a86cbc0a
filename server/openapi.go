package server

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/danielgtaylor/huma/v2"
)

const securityScheme, schemaPrefix = "token", "#/components/schemas/"

// describeAPI leaves out huma's own routes: its page of docs loads from a CDN.
func (s *Server) describeAPI() huma.Config {
	own := s.opts.Service.OpenAPI
	return huma.Config{
		OpenAPI: &huma.OpenAPI{
			OpenAPI: "3.1.0",
			Info: &huma.Info{
				Title: cmp.Or(own.Title, s.def.Name), Version: cmp.Or(s.opts.Version, "unknown"),
				Description: own.Description,
			},
			Components: &huma.Components{
				Schemas: huma.NewMapRegistry(schemaPrefix, newSchemaNamer(own.Schemas)),
				SecuritySchemes: map[string]*huma.SecurityScheme{
					securityScheme: {Type: "http", Scheme: "bearer", Description: "A token from `" + s.opts.Program + " key`, if the server has --keys."},
				},
			},
		},
		Formats: huma.DefaultFormats, DefaultFormat: jsonType,
	}
}

// newSchemaNamer gives each type a name of its own, since a machine's types may be called as the
// server's are. The names of the machine's schemas are taken from the start.
func newSchemaNamer(own map[string]json.RawMessage) func(reflect.Type, string) string {
	owners := map[string]reflect.Type{}
	for name := range own {
		owners[name] = nil
	}
	owners["Event"] = reflect.TypeFor[eventSchema]()
	return func(t reflect.Type, hint string) string {
		for t.Kind() == reflect.Pointer {
			t = t.Elem()
		}
		base := strings.TrimSuffix(huma.DefaultSchemaNamer(t, cmp.Or(hint, "Answer")), "Schema")
		if t == reflect.TypeFor[problem]() {
			base = "Error" // a status has problems of another kind
		} else if t.Kind() != reflect.Struct {
			return base // which is written in place, and needs no name
		}
		for name, n := base, 2; ; name, n = base+strconv.Itoa(n), n+1 {
			if owner, taken := owners[name]; !taken || owner == t {
				owners[name] = t
				return name
			}
		}
	}
}

// addDescription comes after the routes that it describes.
func (s *Server) addDescription() error {
	// Huma leaves out a schema that nothing refers to, and OpenAPI cannot tie an answer to a parameter.
	s.api.OpenAPI().Extensions = map[string]any{"x-raw-event": schemaOf[rawEventSchema](s)}
	schemas := s.api.OpenAPI().Components.Schemas.Map()
	schemas["Event"].AdditionalProperties = true
	// Huma describes its own errors, which are never sent.
	maps.DeleteFunc(schemas, func(name string, _ *huma.Schema) bool {
		t := s.api.OpenAPI().Components.Schemas.TypeFromRef(schemaPrefix + name)
		return t == reflect.TypeFor[huma.ErrorModel]() || t == reflect.TypeFor[huma.ErrorDetail]()
	})
	for name, text := range s.opts.Service.OpenAPI.Schemas {
		schemas[name] = new(huma.Schema)
		if err := json.Unmarshal(text, &schemas[name].Extensions); err != nil {
			return fmt.Errorf("the schema %q is not a JSON object: %w", name, err)
		}
	}
	document := sync.OnceValue(func() []byte { return marshal(s.api.OpenAPI()) })
	s.mux.HandleFunc("GET /openapi.json", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", jsonType)
		_, _ = w.Write(document()) // a client that has gone needs no answer
	})
	return nil
}

// describeBounds adds the bounds that the handlers check to an operation that huma has
// registered. Huma keeps the schemas that it had, or it would answer 400 where 413 is due.
func (s *Server) describeBounds(op huma.Operation, in reflect.Type) {
	item := s.api.OpenAPI().Paths[op.Path]
	for _, registered := range []*huma.Operation{item.Get, item.Put, item.Post, item.Patch, item.Delete} {
		if registered == nil || registered.Method != op.Method {
			continue
		}
		for field := range in.Fields() {
			i := slices.IndexFunc(registered.Parameters, func(p *huma.Param) bool { return p.Name == parameterOf(field) })
			if i < 0 {
				continue
			}
			schema := *registered.Parameters[i].Schema
			if limit, ok := limitOf(field); ok {
				schema.Maximum = new(float64(limit))
			}
			schema.Pattern = cmp.Or(field.Tag.Get("docPattern"), schema.Pattern)
			registered.Parameters[i].Schema = &schema
		}
	}
}

// parameterOf returns the name of the parameter that fills a request's field.
func parameterOf(field reflect.StructField) string {
	name, _, _ := strings.Cut(cmp.Or(field.Tag.Get("path"), field.Tag.Get("query"), field.Tag.Get("header")), ",")
	return name
}

// limitOf returns the limit in the tag of a request's field.
func limitOf(field reflect.StructField) (_ int64, ok bool) {
	text, ok := field.Tag.Lookup("limit")
	if !ok {
		return 0, false
	}
	limit, err := strconv.ParseInt(text, 10, 64)
	if err != nil || !reflect.Zero(field.Type).CanInt() {
		panic("the tag limit of " + field.Name + " needs a whole number, and a field that is an int") // while the route is being added
	}
	return limit, true
}

// secure describes who may use an operation.
func (s *Server) secure(op *huma.Operation, who audience) {
	op.Security = []map[string][]string{{securityScheme: {}}}
	if s.opts.Keys == nil {
		op.Security = append(op.Security, map[string][]string{})
	}
	op.Tags = []string{cmp.Or(s.opts.Service.OpenAPI.AccountTag, "accounts")}
	if who == operators {
		op.Tags = []string{"operator"}
	}
}

func schemaOf[T any](s *Server) *huma.Schema {
	return s.api.OpenAPI().Components.Schemas.Schema(reflect.TypeFor[T](), true, "")
}

// responses describes an answer, and the problem that may come in its place.
func (s *Server) responses(mediaType string, schema *huma.Schema) map[string]*huma.Response {
	return map[string]*huma.Response{
		"200":     {Description: "OK", Content: map[string]*huma.MediaType{mediaType: {Schema: schema}}},
		"default": s.problemResponse(),
	}
}

func (s *Server) problemResponse() *huma.Response {
	return &huma.Response{Description: "Error", Content: map[string]*huma.MediaType{problemType: {Schema: schemaOf[problem](s)}}}
}

// Events are written by package recordjson. These types only describe them, and a test holds
// them to the real thing.

type eventSchema struct {
	Seq    uint64    `json:"seq"`
	Input  uint64    `json:"input" doc:"The seq of the input that caused it."`
	Time   time.Time `json:"time"`
	Text   string    `json:"text,omitempty" doc:"The data, if the machine gives no fields for it and it is text."`
	Base64 string    `json:"base64,omitempty" doc:"The data, if the machine gives no fields for it and it is not text."`
}

type rawEventSchema struct {
	Seq        uint64    `json:"seq"`
	Input      uint64    `json:"input"`
	Time       time.Time `json:"time"`
	Last       bool      `json:"last" doc:"Whether it is its input's last event that the caller sees."`
	Checkpoint string    `json:"checkpoint,omitempty" doc:"In pages and streams: the id from which a stream resumes after it."`
	Base64     string    `json:"base64" doc:"The event's data."`
}

type resultSchema struct {
	Seq    uint64        `json:"seq" doc:"The input's place in the input log."`
	Time   time.Time     `json:"time,omitzero" doc:"The input's time, in the raw form."`
	Events []eventSchema `json:"events" nullable:"false"`
}

type eventPageSchema struct {
	Journal string        `json:"journal" doc:"The journal's id. Seqs mean nothing in another."`
	Events  []eventSchema `json:"events" nullable:"false"`
	Next    uint64        `json:"next" doc:"The from of the next page. It equals this one's at the end of history."`
}

func oneOrMany(item *huma.Schema) *huma.Schema {
	return &huma.Schema{OneOf: []*huma.Schema{item, manyOf(item)}}
}

func manyOf(item *huma.Schema) *huma.Schema {
	return &huma.Schema{Type: huma.TypeArray, Items: item, MaxItems: new(maxBatch)}
}
