//go:build !race

package firnproc

const (
	raceDetected = false
	// Slowdown is more than 1 only under the race detector.
	Slowdown = 1
)
