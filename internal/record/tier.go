package record

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync"
	"weak"
)

// What a batch inflates to shows only when it is done, and a kilobyte may ask for
// a hundred megabytes. So each is first given room in proportion to its size, and
// one that outgrows that starts again in a later tier. Each tier has its own few
// turns, for the whole process: that bounds the memory and the processors of all
// inflations together, and an ordinary batch never waits behind one of the others.
const (
	ordinaryRatio                   = 32
	minOrdinaryBytes, maxDenseBytes = 256 << 10, maxPooledBytes
)

type tier int

const (
	ordinary tier = iota
	dense
	huge
	tiers
)

// turns has a value for each inflation under way. The channels are made here so
// that they belong to no synctest bubble.
var turns = [tiers]chan struct{}{
	ordinary: make(chan struct{}, max(runtime.GOMAXPROCS(0), 2)),
	dense:    make(chan struct{}, max(runtime.GOMAXPROCS(0)/4, 1)),
	huge:     make(chan struct{}, 1),
}

var (
	inflaters = sync.Pool{New: func() any { return new(inflater) }}
	// hugeInflater is that of whoever has the huge tier's turn. A pool could keep
	// one for each processor.
	hugeInflater weak.Pointer[inflater]
)

// errOutgrown means that the records may not fit the room of their tier.
var errOutgrown = errors.New("out of room")

func (t tier) room(compressed int) int {
	switch t {
	case ordinary:
		return min(max(compressed*ordinaryRatio, minOrdinaryBytes), maxDenseBytes)
	case dense:
		return maxDenseBytes
	default:
		return MaxInflatedBytes
	}
}

// inflated is a batch's records, which are valid until release. Nothing else may be
// inflated by the same goroutine before that: it could wait for its own turn.
type inflated struct {
	records []byte
	in      *inflater // nil if they were not compressed
	tier    tier
}

// inflate decompresses src. The caller releases the result, after an error too.
func inflate(ctx context.Context, codec Codec, src []byte) (inflated, error) {
	if codec == None {
		if len(src) > MaxInflatedBytes {
			return inflated{}, errInflatesTooFar
		}
		return inflated{records: src}, nil
	}
	for t := range tiers {
		if t > ordinary && t.room(len(src)) == (t-1).room(len(src)) {
			continue
		}
		in, err := t.enter(ctx)
		if err != nil {
			return inflated{}, err
		}
		in.room = t.room(len(src))
		result := inflated{in: in, tier: t}
		if result.records, err = in.inflate(codec, src); !errors.Is(err, errOutgrown) {
			return result, err
		}
		result.release()
	}
	return inflated{}, errInflatesTooFar
}

func (t tier) enter(ctx context.Context) (*inflater, error) {
	select {
	case turns[t] <- struct{}{}:
	default:
		var done <-chan struct{}
		if t != ordinary { // whose waits are short
			done = ctx.Done()
		}
		select {
		case turns[t] <- struct{}{}:
		case <-done:
			return nil, fmt.Errorf("%w: %w", errBusy, ctx.Err())
		}
	}
	if t != huge {
		return inflaters.Get().(*inflater), nil
	}
	in := hugeInflater.Value()
	if in == nil {
		in = new(inflater)
		hugeInflater = weak.Make(in)
	}
	return in, nil
}

func (r inflated) release() {
	if r.in == nil {
		return
	}
	if r.in.src.Reset(nil); r.tier != huge {
		inflaters.Put(r.in)
	}
	<-turns[r.tier]
}
