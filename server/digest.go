package server

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/daybook/daybook"
)

// codeHashing is that of a 503 from a journal whose digest has yet to catch up.
const codeHashing = "hashing"

// digestPatience is how long a request waits for that, before it is told how far the hashing has come.
const digestPatience = 10 * time.Second

func (s *Server) addDigest() {
	route(s, operators, nil, huma.Operation{
		OperationID: "get-digest", Method: http.MethodGet, Path: "/v1/digest",
		Summary: "Get a digest of all history so far",
		Description: "Kept elsewhere, it lets verify --against and check --against prove that this history has not been edited. It covers every input " +
			"that had been answered before the request. A folder that has never hashed its history does so once, and answers 503 with the code hashing meanwhile.",
	}, func(ctx context.Context, _ caller, _ *struct{}) (daybook.Digest, error) {
		ctx, cancel := context.WithTimeout(ctx, digestPatience)
		defer cancel()
		d, err := s.journal.Digest(ctx)
		if errors.Is(err, daybook.ErrHashing) && errors.Is(err, context.DeadlineExceeded) {
			return d, problemf(http.StatusServiceUnavailable, "history is being hashed, which has reached input %d of %d: try again later",
				s.journal.WriterStatus().DigestSeq, s.journal.Durable().Input).coded(codeHashing)
		}
		return d, err
	})
}
