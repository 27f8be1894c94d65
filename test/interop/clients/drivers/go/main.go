// Command go is the driver for franz-go, sarama and kafka-go. Its first argument
// names one, and ../../doc.go has the rest of the protocol. It is a module of
// its own so that Firn's does not depend on those clients.
package main

import (
	"bufio"
	"context"
	"fmt"
	"log"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"
)

const (
	heartbeatInterval = 500 * time.Millisecond
	commitInterval    = 200 * time.Millisecond
	maxWait           = 500 * time.Millisecond
)

// A driver's read and join return nil once ctx has ended.
type driver interface {
	produce(ctx context.Context, partition int32, codec string, records []record) error
	read(ctx context.Context, offset int64, maxBytes int32) error
	join(ctx context.Context, group string) error
}

type target struct {
	broker, clientID, topic string
	login
}

type record struct{ key, value []byte }

func main() {
	l, err := loginFromVariables()
	if err == nil {
		err = run(os.Args[1], os.Args[4], target{os.Args[2], os.Args[3], os.Args[5], l}, os.Args[6:])
	}
	if err != nil {
		log.Fatal(err)
	}
}

func run(client, command string, t target, args []string) error {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	d := map[string]driver{"franz-go": franzGo(t), "sarama": ibmSarama(t), "kafka-go": kafkaGo(t)}[client]
	switch command {
	case "produce":
		return produce(ctx, d, args)
	case "read":
		var maxBytes int32
		var offset int64
		if _, err := fmt.Sscan(strings.Join(args, " "), &offset, &maxBytes); err != nil {
			return err
		}
		return d.read(ctx, offset, maxBytes)
	case "join":
		return d.join(ctx, args[0])
	}
	return fmt.Errorf("no command is called %q", command)
}

func produce(ctx context.Context, d driver, codecs []string) error {
	var records []record
	lines := bufio.NewScanner(os.Stdin)
	for lines.Scan() {
		key, value, _ := strings.Cut(lines.Text(), " ")
		records = append(records, record{[]byte(key), []byte(value)})
	}
	for partition, codec := range codecs {
		if err := d.produce(ctx, int32(partition), codec, records); err != nil {
			return fmt.Errorf("produce in %s: %w", codec, err)
		}
	}
	return lines.Err()
}

func show(partition int32, offset int64, key, value []byte) {
	fmt.Printf("record %d %d %s %s\n", partition, offset, key, value)
}
