// Package clock does arithmetic on the broker's time, in Unix milliseconds.
// Kafka's configs are milliseconds up to 2^63-1, which no time.Duration holds.
//
// That time can jump either way. It is for what is stored or shown, and for the
// limits that count from there. A wait that begins and ends in one process goes
// by Steady instead.
package clock

import (
	"math"
	"sync/atomic"
	"time"
)

// Never is later than every other time.
const Never int64 = math.MaxInt64

// MinJump is the least change of Skew that means something. It is well above what
// reading two clocks can differ by.
const MinJump = time.Second

var (
	started = time.Now()
	jumped  atomic.Int64
)

// Now returns the broker's time.
func Now() int64 { return time.Now().UnixMilli() + jumped.Load() }

// Steady returns what Now would if the clock had not been set since the process
// started. It means nothing to another process.
func Steady() int64 { return started.Add(time.Since(started)).UnixMilli() }

// Skew returns how far the clock has been set forward since the process started.
func Skew() int64 { return Now() - Steady() }

// When returns what Now will say at a steady time, unless the clock is set again.
func When(steady int64) int64 {
	if steady == Never {
		return Never
	}
	return Add(Now(), max(steady-Steady(), 0))
}

// Jump is for tests. It moves Now for the whole process, and no timer, as setting
// the machine's clock does.
func Jump(d time.Duration) { jumped.Add(d.Milliseconds()) }

// Add returns the time ms after t, or Never if that overflows. ms must not be negative.
func Add(t, ms int64) int64 {
	if sum := t + ms; sum >= t {
		return sum
	}
	return Never
}

// After returns the time d from now.
func After(d time.Duration) int64 { return Add(Now(), d.Milliseconds()) }
