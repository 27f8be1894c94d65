package cluster

import (
	"slices"
	"testing"

	"github.com/firnlog/firn/internal/testkit/promise"
)

// Package broker has the same test for the methods that others handle.
func TestAQuestionKeepsItsFields(t *testing.T) {
	promise.Keep(t, "testdata/promised-peers.txt", slices.Concat(promise.Fields[question]("question"), promise.Fields[vetting](string(vetMethod))))
}
