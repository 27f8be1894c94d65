package main

import (
	"os"
	"os/signal"
	"syscall"
	"time"
)

// echoTime is how long after a signal another is taken for the same one. timeout(1)
// signals its child and then its whole group, which must not count as "stop at once".
const echoTime = 100 * time.Millisecond

func catchSignals(c chan<- os.Signal) {
	caught := make(chan os.Signal, 1)
	signal.Notify(caught, syscall.SIGTERM, os.Interrupt)
	go dropEchoes(caught, c)
}

func dropEchoes(caught <-chan os.Signal, c chan<- os.Signal) {
	var last time.Time
	for s := range caught {
		if time.Since(last) >= echoTime {
			last = time.Now()
			c <- s
		}
	}
}
