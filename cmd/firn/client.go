package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	defaultListen = "127.0.0.1:9092"
	defaultAdmin  = "127.0.0.1:9192"

	// connectTimeout bounds the first contact, when a mistake is likelier than a slow broker.
	connectTimeout = 3 * time.Second
)

// clientFlags are the flags of every command that speaks Kafka's protocol.
type clientFlags struct {
	brokers []string
	timeout time.Duration
}

func (f *clientFlags) addTo(cmd *cobra.Command) {
	cmd.Flags().StringSliceVarP(&f.brokers, "brokers", "b", []string{defaultListen}, "the brokers' `HOST:PORT`, with commas between")
	cmd.Flags().DurationVar(&f.timeout, "timeout", 30*time.Second, "give up on a broker that has not answered for this long")
}

// A client is a connection that is known to have worked.
type client struct {
	*kgo.Client
	admin *kadm.Client
	flags *clientFlags
}

// connect proves that a broker answers, at its advertised address too. Left to
// itself the library would retry both mistakes in silence.
func (f *clientFlags) connect(ctx context.Context, opts ...kgo.Opt) (*client, error) {
	if f.timeout < time.Second {
		return nil, fmt.Errorf("--timeout is %v; want 1s or more", f.timeout)
	}
	base := []kgo.Opt{
		kgo.SeedBrokers(f.brokers...), kgo.ClientID("firn"), kgo.DisableClientMetrics(),
		kgo.RetryTimeout(f.timeout), kgo.MetadataMinAge(retryPause), // or the timeout is checked only every 5 s
	}
	kc, err := kgo.NewClient(append(base, opts...)...)
	if err != nil {
		return nil, fmt.Errorf("--brokers %s: %w", f, err)
	}
	c := &client{kc, kadm.NewClient(kc), f}
	c.admin.SetTimeoutMillis(int32(min(f.timeout, time.Hour).Milliseconds()))
	if err := c.greet(ctx); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

func (f *clientFlags) String() string { return strings.Join(f.brokers, ",") }

func (c *client) greet(ctx context.Context) error {
	patience := min(connectTimeout, c.flags.timeout)
	req := kmsg.NewPtrMetadataRequest()
	req.Topics = []kmsg.MetadataRequestTopic{} // nil would ask for all
	var (
		resp *kmsg.MetadataResponse
		err  error
	)
	for _, seed := range c.SeedBrokers() {
		attempt, cancel := context.WithTimeout(ctx, patience)
		resp, err = req.RequestWith(attempt, seed)
		cancel()
		if err == nil {
			break
		}
	}
	if err != nil {
		return fmt.Errorf("no broker answers at %s (%s); start one with 'firn serve', or check --brokers", c.flags, cause(err))
	}

	dialer := net.Dialer{Timeout: patience}
	var address string
	for _, b := range resp.Brokers {
		var conn net.Conn
		address = net.JoinHostPort(b.Host, strconv.Itoa(int(b.Port)))
		if conn, err = dialer.DialContext(ctx, "tcp", address); err == nil {
			return conn.Close()
		}
	}
	if err != nil {
		return fmt.Errorf("the broker at %s tells clients to use %s, which does not answer (%s); check its --advertise", c.flags, address, cause(err))
	}
	return nil
}

// cause strips a network error of the operations and addresses around it.
func cause(err error) string {
	if e, ok := errors.AsType[*os.SyscallError](err); ok {
		return e.Err.Error()
	}
	if e, ok := errors.AsType[*net.DNSError](err); ok {
		return e.Err
	}
	if e, ok := errors.AsType[net.Error](err); ok && e.Timeout() {
		return "timed out"
	}
	return err.Error()
}

// with runs one short exchange with the brokers, within the timeout.
func (f *clientFlags) with(ctx context.Context, do func(context.Context, *client) error) error {
	c, err := f.connect(ctx)
	if err != nil {
		return err
	}
	defer c.Close()
	ctx, cancel := context.WithTimeout(ctx, f.timeout)
	defer cancel()
	err = do(ctx, c)
	if errors.Is(err, context.DeadlineExceeded) {
		return f.gaveUp(err)
	}
	return err
}

func (f *clientFlags) gaveUp(last error) error {
	return fmt.Errorf("gave up on %s after %v (%s); check the broker's log, or raise --timeout", f, f.timeout, cause(last))
}
