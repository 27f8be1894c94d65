package main

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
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
	options accessFlags
	access  *access // from the first connect on
}

func (f *clientFlags) register(cmd *cobra.Command, p *process) {
	cmd.Flags().StringSliceVarP(&f.brokers, "brokers", "b", []string{defaultListen}, "the brokers' `HOST:PORT`, with commas between")
	cmd.Flags().DurationVar(&f.timeout, "timeout", 30*time.Second, "give up on a broker that has not answered for `DURATION`")
	f.options.register(cmd, p)
}

// A client is a connection that is known to have worked.
type client struct {
	*kgo.Client
	admin *kadm.Client
	flags *clientFlags
}

// connect proves that a broker answers and lets this user in, at its advertised
// address too. Left to itself the library would retry such mistakes in silence.
func (f *clientFlags) connect(ctx context.Context, opts ...kgo.Opt) (_ *client, err error) {
	if f.timeout < time.Second {
		return nil, fmt.Errorf("--timeout is %v; want 1s or more", f.timeout)
	}
	if err := checkNoLogin("--brokers", f.String()); err != nil {
		return nil, err
	}
	for _, seed := range f.brokers {
		if scheme, _, found := strings.Cut(seed, "://"); found {
			return nil, fmt.Errorf("--brokers has %q; want HOST:PORT, with no %s://", seed, scheme)
		}
	}
	if f.access == nil { // a file may be a pipe, which can be read only once
		if f.access, err = f.options.resolve(); err != nil {
			return nil, err
		}
	}
	base := []kgo.Opt{
		kgo.SeedBrokers(f.brokers...), kgo.ClientID("firn"), kgo.DisableClientMetrics(), kgo.DialTLSConfig(f.access.tls),
		kgo.RetryTimeout(f.timeout), kgo.MetadataMinAge(retryPause), // or the timeout is checked only every 5 s
	}
	return f.access.logIn(ctx, func(login ...kgo.Opt) (*client, error) {
		kc, err := kgo.NewClient(slices.Concat(base, opts, login)...)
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
	})
}

func (f *clientFlags) String() string { return strings.Join(f.brokers, ",") }

func (f *clientFlags) patience() time.Duration { return min(connectTimeout, f.timeout) }

func (c *client) greet(ctx context.Context) error {
	req := kmsg.NewPtrMetadataRequest()
	req.Topics = []kmsg.MetadataRequestTopic{} // nil would ask for all
	var last, mistake error
	for i, seed := range c.SeedBrokers() {
		attempt, cancel := context.WithTimeout(ctx, c.flags.patience())
		resp, err := req.RequestWith(attempt, seed)
		cancel()
		if err == nil {
			return c.checkAdvertised(ctx, resp.Brokers)
		}
		if last = err; mistake == nil {
			mistake = c.flags.access.diagnose(ctx, withPort(c.flags.brokers[i]), err)
		}
	}
	advice := "check that it runs, and that --brokers is its Kafka port, not its admin port"
	if failedToDial(last) {
		advice = "start one with 'firn serve', or check --brokers"
	}
	return cmp.Or(mistake, fmt.Errorf("no broker answers at %s (%s); %s", c.flags, cause(last), advice))
}

// withPort completes a seed as the library does.
func withPort(seed string) string {
	if _, _, err := net.SplitHostPort(seed); err != nil {
		return net.JoinHostPort(strings.Trim(seed, "[]"), "9092")
	}
	return seed
}

func (c *client) checkAdvertised(ctx context.Context, brokers []kmsg.MetadataResponseBroker) (err error) {
	dialer := &net.Dialer{Timeout: c.flags.patience()}
	dial := dialer.DialContext
	if config := c.flags.access.tls; config != nil {
		dial = (&tls.Dialer{NetDialer: dialer, Config: config}).DialContext
	}
	for _, b := range brokers {
		address := net.JoinHostPort(b.Host, strconv.Itoa(int(b.Port)))
		conn, dialErr := dial(ctx, "tcp", address)
		if dialErr == nil {
			_ = conn.Close()
			return nil
		}
		err = fmt.Errorf("the broker at %s tells clients to use %s, which does not answer (%s); check its --advertise", c.flags, address, cause(dialErr))
		if fault := untrusted(address, dialErr); fault != nil {
			err = fmt.Errorf("the broker at %s advertises another address: %w", c.flags, fault)
		}
	}
	return err
}

// cause strips a network error of the operations and addresses around it.
func cause(err error) string {
	if e, ok := errors.AsType[*os.SyscallError](err); ok {
		return e.Err.Error()
	}
	if e, ok := errors.AsType[*net.DNSError](err); ok {
		return e.Err
	}
	if e, ok := errors.AsType[*net.OpError](err); ok && isAlert(e) {
		return e.Err.Error()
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
