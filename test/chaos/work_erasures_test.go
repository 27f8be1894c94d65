package chaos

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"syscall"
	"time"

	"github.com/firnlog/firn/test/chaos/internal/history"
)

type receipt struct {
	ID, State  string
	Partitions []struct {
		Partition int32
		Cutoff    *struct{ Offset int64 }
		Blocker   map[string]string
	}
}

// erase asks for a key of the last few seconds to be erased, and follows each request to its end.
func (r *round) erase(random *rand.Rand) {
	for rest(r.working, random, 2*time.Second) {
		topic, key := pick(random, topics...).name, keyAt(random, max(r.now()-between(random, 0, 5*time.Second), 0))
		e := note(r.recorder, &r.history.Erasures, history.Erasure{Span: r.begin(), Topic: topic, Key: key, DoneAt: history.Never})
		body, _ := json.Marshal(map[string]any{"topics": []string{topic}, "keys": [][]byte{[]byte(key)}})
		var first receipt
		switch err := r.callAdmin(random, http.MethodPost, "/api/v1/erasures", body, &first); {
		case errors.Is(err, syscall.ECONNREFUSED):
			e.Began = history.Never // so that it excuses nothing
		case err == nil:
			e.Ended = r.now()
			r.tally.add("erasures accepted", 1)
			random := r.random()
			r.following.Go(func() { r.follow(random, e, first.ID) })
		}
	}
}

func (r *round) follow(random *rand.Rand, e *history.Erasure, id string) {
	var latest receipt
	for latest.State != "done" {
		if !pause(r.finishing, 200*time.Millisecond) {
			r.t.Errorf("the erasure of %q from %s, accepted at %v, has not ended: %+v", e.Key, e.Topic, e.Ended, latest)
			return
		}
		var next receipt
		if r.callAdmin(random, http.MethodGet, "/api/v1/erasures/"+id, nil, &next) == nil {
			latest = next
		}
	}
	e.DoneAt, e.Cutoffs = r.now(), map[int32]int64{}
	for _, p := range latest.Partitions {
		e.Cutoffs[p.Partition] = p.Cutoff.Offset
	}
	e.Remains = r.search(mark(e.Topic, e.Key))
	r.tally.add("erasures done", 1)
}

// search returns the ids of the values with a mark in any file of the store or of a
// broker. It cannot see into a batch that is compressed.
func (r *round) search(mark string) (ids []int64) {
	marked, roots := regexp.MustCompile(regexp.QuoteMeta(mark)+`(\d+)>`), []string{r.S3.Dir}
	for _, b := range r.Brokers {
		roots = append(roots, b.DataDir)
	}
	for _, root := range roots {
		_ = filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error { // files come and go
			if err == nil && entry.Name() == ".minio.sys" { // which has its trash
				return filepath.SkipDir
			}
			data, _ := os.ReadFile(path)
			for _, match := range marked.FindAllSubmatch(data, -1) {
				id, _ := strconv.ParseInt(string(match[1]), 10, 64)
				ids = append(ids, id)
			}
			return nil
		})
	}
	return ids
}

func (r *round) callAdmin(random *rand.Rand, method, path string, body []byte, answer any) error {
	ctx, cancel := context.WithTimeout(r.finishing, patient)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, method, "http://"+pick(random, r.Brokers...).Admin+path, bytes.NewReader(body))
	if err != nil {
		return err
	}
	resp, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode >= http.StatusBadRequest {
		return fmt.Errorf("%s %s: %s", method, path, resp.Status)
	}
	return json.NewDecoder(resp.Body).Decode(answer)
}
