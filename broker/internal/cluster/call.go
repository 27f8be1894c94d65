package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/firnlog/firn/broker/internal/peer"
	"github.com/firnlog/firn/internal/uid"
)

// ErrUnreachable means that a broker gave no answer. It may act on the question yet.
var ErrUnreachable = errors.New("does not answer")

// A Method is a question that brokers ask each other, with Q for its argument and
// A for its answer, both as JSON. It must be safe to ask twice.
type Method[Q, A any] string

// A question says whom it is for, since an address may have passed to another.
type question struct {
	Cluster  uid.ID          `json:"cluster"`
	Node     int32           `json:"node"`
	Method   string          `json:"method"`
	Argument json.RawMessage `json:"argument"`
}

type handler struct {
	direct any // the function itself, for questions to this broker
	decode func(context.Context, json.RawMessage) (any, error)
}

// Handle has fn answer the method. It must come before Serve.
func (m Method[Q, A]) Handle(c *Cluster, fn func(context.Context, Q) (A, error)) {
	c.methods[string(m)] = handler{fn, func(ctx context.Context, raw json.RawMessage) (any, error) {
		var q Q
		if json.Unmarshal(raw, &q) != nil { // whose own error might quote a key
			return nil, fmt.Errorf("%w: the argument of %s is malformed", kerr.InvalidRequest, m)
		}
		return fn(ctx, q)
	}}
}

// Ask puts the question to one broker, which may be this one. A peer's error comes
// back as its message and its Kafka code. The wait ends if that peer leaves the cluster.
func (m Method[Q, A]) Ask(ctx context.Context, c *Cluster, node int32, q Q) (a A, err error) {
	if node == c.Node() {
		return c.methods[string(m)].direct.(func(context.Context, Q) (A, error))(ctx, q)
	}
	member := c.View().Member(node)
	if member == nil {
		return a, fmt.Errorf("node %d %w: it is not in the cluster", node, ErrUnreachable)
	}
	ctx, cancel := context.WithCancelCause(ctx)
	var watching sync.WaitGroup
	defer func() { cancel(nil); watching.Wait() }()
	watching.Go(func() {
		if c.Await(ctx, func(v View) bool { now := v.Member(node); return now == nil || now.Run != member.Run }) {
			cancel(errors.New("it has left the cluster"))
		}
	})
	return m.askAt(ctx, c, node, member.target(), q)
}

func (m Method[Q, A]) askAt(ctx context.Context, c *Cluster, node int32, to peer.Target, q Q) (a A, err error) {
	argument, err := json.Marshal(q)
	if err != nil {
		return a, err
	}
	payload, err := json.Marshal(question{c.id, node, string(m), argument})
	if err != nil {
		return a, err
	}
	resp, err := c.client.Ask(ctx, to, payload)
	switch {
	case err != nil:
		return a, fmt.Errorf("node %d at %s %w: %s", node, to.Address, ErrUnreachable, err.Error())
	case resp.ErrorCode == kerr.InconsistentClusterID.Code:
		return a, fmt.Errorf("node %d at %s %w: %s", node, to.Address, ErrUnreachable, resp.ResponseData)
	case resp.ErrorCode != 0:
		return a, &peerError{kerr.TypedErrorForCode(resp.ErrorCode), string(resp.ResponseData)}
	}
	return a, json.Unmarshal(resp.ResponseData, &a)
}

// An Answer is one broker's.
type Answer[A any] struct {
	Node  int32
	Value A
	Err   error
}

// AskAll puts the question to every broker at once, this one too.
func (m Method[Q, A]) AskAll(ctx context.Context, c *Cluster, q Q) []Answer[A] {
	var answers []Answer[A]
	for _, member := range c.View() {
		if member.Phase != Joining || member.Node == c.Node() {
			answers = append(answers, Answer[A]{Node: member.Node})
		}
	}
	var asking sync.WaitGroup
	for i := range answers {
		a := &answers[i]
		asking.Go(func() { a.Value, a.Err = m.Ask(ctx, c, a.Node, q) })
	}
	asking.Wait()
	return answers
}

// Answer serves a peer's question.
func (c *Cluster) Answer(ctx context.Context, payload []byte) ([]byte, error) {
	var q question
	if json.Unmarshal(payload, &q) != nil {
		return nil, &peerError{kerr.InvalidRequest, "Envelope is for the brokers of a Firn cluster"}
	}
	h, known := c.methods[q.Method]
	switch {
	case q.Cluster != c.id || q.Node != c.Node():
		return nil, &peerError{kerr.InconsistentClusterID, fmt.Sprintf("this is node %d of cluster %s", c.Node(), c.id)}
	case !known:
		return nil, &peerError{kerr.UnsupportedVersion, fmt.Sprintf("node %d does not know the question %.40q", c.Node(), q.Method)}
	}
	a, err := h.decode(ctx, q.Argument)
	if err != nil {
		return nil, err
	}
	return json.Marshal(a)
}

type peerError struct {
	code    *kerr.Error
	message string
}

func (e *peerError) Error() string { return e.message }
func (e *peerError) Unwrap() error { return e.code }
