package broker

import (
	"cmp"
	"context"
	"regexp"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firnlog/firn/broker/internal/auth"
	"github.com/firnlog/firn/broker/internal/txn"
	"github.com/firnlog/firn/broker/internal/wire"
	"github.com/firnlog/firn/internal/clock"
)

func (h *handlers) listTransactionsAPI() wire.API { return wire.Handle(0, 2, h.listTransactions) }

// maxPatternBytes bounds the cost of matching each id.
const maxPatternBytes = 1 << 10

func (h *handlers) listTransactions(ctx context.Context, r *wire.Request, req *kmsg.ListTransactionsRequest) (wire.Reply, error) {
	resp := &kmsg.ListTransactionsResponse{}
	wanted, err := transactionFilter(req)
	var all []txn.Summary
	if err == nil {
		all, err = h.transactions.list(ctx)
	}
	if resp.ErrorCode = h.code(r, err); err != nil {
		return wire.Reply{Body: resp}, nil
	}

	resp.UnknownStateFilters = unknownStates(req.StateFilters)
	slices.SortFunc(all, func(a, b txn.Summary) int { return cmp.Compare(a.ID, b.ID) })
	for _, s := range all {
		if wanted(s) && h.may(r, auth.Describe, auth.Transactional(s.ID)) {
			resp.TransactionStates = append(resp.TransactionStates, kmsg.ListTransactionsResponseTransactionState{
				TransactionalID: s.ID, ProducerID: s.ProducerID, TransactionState: s.State.String(),
			})
		}
	}
	return wire.Reply{Body: resp}, nil
}

// transactionFilter returns a test that an id passes if it meets every filter of req.
func transactionFilter(req *kmsg.ListTransactionsRequest) (func(txn.Summary) bool, error) {
	matches, err := wholeMatcher(req.TransactionalIDPattern)
	var states [txn.NumStates]bool
	for state := range txn.NumStates {
		states[state] = len(req.StateFilters) == 0 || slices.Contains(req.StateFilters, state.String())
	}
	slices.Sort(req.ProducerIDFilters)
	now := clock.Now()
	return func(s txn.Summary) bool {
		_, named := slices.BinarySearch(req.ProducerIDFilters, s.ProducerID)
		return states[s.State] && (named || len(req.ProducerIDFilters) == 0) &&
			(req.DurationFilterMillis < 0 || now-s.Began > req.DurationFilterMillis) && matches(s.ID)
	}, err
}

// wholeMatcher returns a test for the strings that pattern matches from end to
// end. Without a pattern, all pass.
func wholeMatcher(pattern *string) (func(string) bool, error) {
	if pattern == nil || *pattern == "" {
		return func(string) bool { return true }, nil
	}
	if len(*pattern) > maxPatternBytes {
		return nil, kerr.InvalidRegularExpression
	}
	re, err := regexp.Compile(*pattern)
	if err != nil {
		return nil, kerr.InvalidRegularExpression
	}
	re.Longest()
	return func(s string) bool { return slices.Equal(re.FindStringIndex(s), []int{0, len(s)}) }, nil
}

// unknownStates returns the names that Kafka has no state for. It has two more
// than a stored transaction can be in.
func unknownStates(names []string) (unknown []string) {
	known := map[string]bool{}
	for state := range kmsg.TransactionStatePrepareEpochFence + 1 {
		known[state.String()] = true
	}
	for name := range distinct(names, func(name string) string { return name }) {
		if !known[name] {
			unknown = append(unknown, name)
		}
	}
	return unknown
}
