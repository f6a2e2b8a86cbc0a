package main

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/client"
	"github.com/daybook/daybook/server"
)

func get[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestAccountsActAndSeeOnlyForThemselves(t *testing.T) {
	ctx := t.Context()
	j := get(daybook.Open(ctx, t.TempDir(), definition, options))
	defer j.Close()
	keys := func(token string) (server.Caller, bool) { return server.Caller{Account: token}, true }
	handler := get(server.New(ctx, j, definition, server.Options{Service: service, Keys: keys, Logger: options.Logger}))
	listening := httptest.NewServer(handler)
	defer listening.Close()
	defer handler.Close()
	as := func(account string) *client.Client {
		return get(client.New(listening.URL, client.Options{Token: account}))
	}

	for _, step := range []struct {
		account, input string
		want           error
	}{
		{"ann", `{"from":"bank","to":"ann","cents":500}`, client.ErrForbidden},
		{"ann", `{"from":"ann","FROM":"bank","to":"ann","cents":500}`, client.ErrForbidden},
		{"ann", `{"type":"expire"}`, client.ErrForbidden},
		{"ann", `{"from":"ann"}`, daybook.ErrInvalid},
		{"bank", "{\n\"from\": \"bank\", \"to\": \"ann\", \"cents\": 500\n}\n", nil},
		{"bob", `{"type":"hold","from":"ann","to":"bob","cents":200,"seconds":3600}`, client.ErrForbidden},
		{"ann", `{"type":"hold","from":"ann","to":"bob","cents":200,"seconds":3600}`, nil},
		{"ann", `{"from":"ann","to":"bob","cents":301}`, nil},
		{"ann", `{"type":"capture","to":"bob","hold":2}`, client.ErrForbidden},
		{"cat", `{"type":"capture","to":"cat","hold":2}`, nil},
		{"bob", `{"type":"capture","to":"bob","hold":2}`, nil},
	} {
		if _, err := as(step.account).Submit(ctx, []byte(step.input)); !errors.Is(err, step.want) {
			t.Fatalf("%s sends %s, and gets %v", step.account, step.input, err)
		}
	}
	for account, want := range map[string]string{"ann": "[1 2 3 5]", "bob": "[2 5]"} {
		var seen []uint64
		for e, err := range as(account).Follow(ctx, daybook.Checkpoint{}) {
			if seen = append(seen, e.Seq); err != nil || e.Seq == 5 {
				break
			}
		}
		if fmt.Sprint(seen) != want {
			t.Errorf("%s sees the events %v, want %s", account, seen, want)
		}
	}
	for ask, want := range map[string]string{"ann ": `{"cents":300}`, "ann 1": `{"cents":500}`, "bob ": `"status":403`, "bob 1": `"status":403`} {
		account, at, _ := strings.Cut(ask, " ")
		request, answer := httptest.NewRequest(http.MethodGet, "/v1/balances/ann?at="+at, nil), httptest.NewRecorder()
		request.Header.Set("Authorization", "Bearer "+account)
		if handler.ServeHTTP(answer, request); !strings.Contains(answer.Body.String(), want) {
			t.Errorf("%s reads ann's balance as %s", account, answer.Body)
		}
	}
}
