package audit

import (
	"context"
	"errors"
	"strings"

	"github.com/firnlog/firn/internal/erasure"
	"github.com/firnlog/firn/internal/format"
	"github.com/firnlog/firn/internal/register"
	"github.com/firnlog/firn/internal/storage/objectstore"
)

func (c *checker) readReceipt(ctx context.Context, key string) (*erasure.Receipt, error) {
	r, err := register.Open[erasure.Receipt](ctx, c.bucket, key)
	if err != nil {
		return nil, err
	}
	return r.Load(), nil
}

func (c *checker) checkErasures(ctx context.Context, held holdings) {
	for key, h := range held {
		if isRegister(key) {
			c.readers.Go(func() error {
				c.checkReceipt(ctx, key)
				c.read(h.size)
				return nil
			})
		}
	}
}

func (c *checker) checkReceipt(ctx context.Context, key string) {
	r, err := c.readReceipt(ctx, key)
	if err == nil && r.State == erasure.Done && !r.Gone() {
		err = format.Corruptf("it says done, and a partition is not")
	}
	if c.judge(key, noPartition, err); err != nil || r.Gone() {
		return
	}

	stored, _, problem := c.bucket.Get(ctx, key+erasure.SelectorsSuffix)
	if problem == nil {
		var s erasure.Selectors
		if s, problem = erasure.DecodeSelectors(stored); problem == nil && s.Len() != len(r.Matches) {
			problem = format.Corruptf("it has %d keys and prefixes, and its receipt %d", s.Len(), len(r.Matches))
		}
	}
	// They are deleted only after the receipt says that every partition is gone.
	if errors.Is(problem, objectstore.ErrNotFound) {
		if r, err = c.readReceipt(ctx, key); err != nil || r.Gone() {
			c.judge(key, noPartition, err)
			return
		}
	}
	c.judge(key+erasure.SelectorsSuffix, noPartition, problem)
}

// erasureStrays returns the selectors that no erasure needs.
func (c *checker) erasureStrays(ctx context.Context, held holdings) (strays []stray) {
	for key, h := range held {
		receipt, ok := strings.CutSuffix(key, erasure.SelectorsSuffix)
		if !isRegister(receipt) {
			strays = append(strays, stray{key: key, why: foreignName})
			continue
		}
		if !ok {
			continue
		}
		switch r, err := c.readReceipt(ctx, receipt); {
		case errors.Is(err, objectstore.ErrNotFound):
			strays = append(strays, stray{key: key, why: "it holds keys, and has no receipt", begun: h.modified})
		case err == nil && r.State == erasure.Done:
			strays = append(strays, stray{key: key, why: "it holds the keys of an erasure that is done"})
		case err != nil && !errors.Is(err, format.ErrCorrupt):
			c.fail(receipt, "", err)
		}
	}
	return strays
}
