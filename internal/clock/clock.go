// Package clock does arithmetic on the broker's time, in Unix milliseconds.
// Kafka's configs are milliseconds up to 2^63-1, which no time.Duration holds.
package clock

import (
	"math"
	"time"
)

// Never is later than every other time.
const Never int64 = math.MaxInt64

// Now returns the broker's time.
func Now() int64 { return time.Now().UnixMilli() }

// Add returns the time ms after t, or Never if that overflows. ms must not be negative.
func Add(t, ms int64) int64 {
	if sum := t + ms; sum >= t {
		return sum
	}
	return Never
}

// After returns the time d from now.
func After(d time.Duration) int64 { return Add(Now(), d.Milliseconds()) }
