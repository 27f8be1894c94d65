//go:build race

package firnproc

const (
	raceDetected = true
	// Slowdown is about how many times as long the binary takes under the race detector.
	// Clients that send at a fixed pace divide it by this, or they would swamp the brokers.
	Slowdown = 5
)
