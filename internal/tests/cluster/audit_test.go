package cluster

import (
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/cluster"
)

// audit is for a cluster whose faults are over. It must come back by itself, and have kept every promise.
// The nodes are stopped in the course of it.
func (w *world) audit() error {
	ctx, all := w.Context(), w.all()
	var events []daybook.Event
	for _, h := range all {
		r := w.newRequest(1, true, 0)
		if err := persist(ctx, func() error { return w.submit(h, r) }); err != nil {
			return fmt.Errorf("the cluster takes no inputs: %w", err)
		}
	}
	for _, h := range all {
		if err := persist(ctx, func() error { return errors.Join(h.checkVoting(all), h.checkSound(), h.checkNoTimers()) }); err != nil {
			return fmt.Errorf("a node has not recovered: %w", err)
		}
	}
	for _, h := range all {
		err := h.call(func(ctx context.Context, n *cluster.Node) (err error) {
			events, err = eventsFrom(ctx, n.Reader(), 1)
			return err
		})
		for name := range maps.Clone(w.history.cursors) {
			_, errCursor := w.readCursor(h, name)
			err = errors.Join(err, errCursor)
		}
		if err = errors.Join(err, w.view(h)); err != nil {
			return err
		}
	}
	if err := w.history.check(events); err != nil {
		return err
	}
	if err := stopTogether(all); err != nil {
		return err
	}
	for _, h := range all {
		r, err := h.reader()
		if err == nil {
			err = checkJournal(ctx, r, events)
		}
		if err != nil {
			return fmt.Errorf("the folder of %s: %w", h.name, err)
		}
	}
	return errors.Join(w.checkBucket(events), w.compareSegments())
}

func stopTogether(some []*host) error {
	errs := make([]error, len(some))
	var stopping sync.WaitGroup
	for i, h := range some {
		h.hold()
		stopping.Go(func() { errs[i] = h.stop() })
	}
	stopping.Wait()
	return errors.Join(errs...)
}

func (h *host) checkNoTimers() error {
	return h.call(func(ctx context.Context, n *cluster.Node) error {
		left := 0
		if err := n.View(ctx, func(m daybook.Machine, _ daybook.Position) { left = len(m.(*tally).Timers) }); err != nil || left == 0 {
			return err
		}
		return fmt.Errorf("%d timers have not rung", left)
	})
}

// checkSound gives an error unless the node's folder has all of its history, without damage.
func (h *host) checkSound() error {
	r, err := h.reader()
	if err == nil {
		err = verify(context.Background(), r)
	}
	if _, fetching := h.files()[dir+"/FETCHING"]; fetching && err == nil {
		err = errors.New("it is still fetching history")
	}
	if err != nil {
		return fmt.Errorf("the folder of %s: %w", h.name, err)
	}
	return nil
}

func verify(ctx context.Context, r *daybook.Reader) error {
	report, err := r.Verify(ctx, daybook.VerifyOptions{})
	if err == nil && !report.OK {
		return fmt.Errorf("verify found %v", report.Problems)
	}
	return err
}

// checkJournal wants a journal that verifies, passes the replay check and ends with the last of the events.
func checkJournal(ctx context.Context, r *daybook.Reader, events []daybook.Event) error {
	if err := verify(ctx, r); err != nil {
		return err
	}
	report, err := r.Check(ctx, tallyDef, daybook.CheckOptions{})
	if err != nil || len(report.Problems) > 0 {
		return fmt.Errorf("the replay check found %v: %w", report.Problems, err)
	}
	last := events[len(events)-1]
	end, err := eventsFrom(ctx, r, last.Seq)
	if err == nil && (len(end) != 1 || string(end[0].Data) != string(last.Data)) {
		return broken("it has %d events, and does not end with the cluster's event %d", report.Events, last.Seq)
	}
	return err
}

func (w *world) checkBucket(events []daybook.Event) error {
	if w.bucket == nil {
		return nil
	}
	r, err := daybook.OpenBucketReader(w.Context(), w.bucket.Remote())
	if err == nil {
		defer r.Close()
		err = checkJournal(w.Context(), r.Reader, events)
	}
	if err != nil {
		return fmt.Errorf("the bucket: %w", err)
	}
	return nil
}

var segmentName = regexp.MustCompile(`^(input|events)-\d+\.log(\.gz)?$`)

// sealedSegments returns the bytes of each, by the name that it has while it is live.
func sealedSegments(files map[string]string) (map[string]string, error) {
	sealed, newest := map[string]string{}, map[string]string{}
	for _, file := range slices.Sorted(maps.Keys(files)) {
		parts, data := segmentName.FindStringSubmatch(path.Base(file)), files[file]
		if parts == nil {
			continue
		}
		name := strings.TrimSuffix(parts[0], ".gz")
		if name == parts[0] {
			newest[parts[1]] = name
		} else if r, err := gzip.NewReader(strings.NewReader(data)); err != nil {
			return nil, err
		} else if plain, err := io.ReadAll(r); err != nil {
			return nil, err
		} else {
			data = string(plain)
		}
		sealed[name] = data
	}
	for _, name := range newest {
		delete(sealed, name)
	}
	return sealed, nil
}

func (w *world) compareSegments() error {
	places := map[string]map[string]string{}
	for _, h := range w.all() {
		places[h.name] = h.files()
	}
	if w.bucket != nil {
		places["the bucket"] = map[string]string{}
		for _, key := range w.bucket.Archives() {
			places["the bucket"][path.Base(path.Dir(key))+"-"+path.Base(key)] = string(w.bucket.Objects[key])
		}
	}
	first, firstPlace := map[string]string{}, map[string]string{}
	for place, files := range places {
		sealed, err := sealedSegments(files)
		if err != nil {
			return fmt.Errorf("an archive of %s: %w", place, err)
		}
		for name, data := range sealed {
			if other, ok := first[name]; ok && other != data {
				return broken("%s differs between %s and %s", name, firstPlace[name], place)
			}
			first[name], firstPlace[name] = data, place
		}
	}
	return nil
}

func eventsFrom(ctx context.Context, r *daybook.Reader, from uint64) (all []daybook.Event, _ error) {
	for e, err := range r.Events(ctx, from) {
		if err != nil {
			return nil, err
		}
		e.Data = slices.Clone(e.Data)
		all = append(all, e)
	}
	return all, nil
}
