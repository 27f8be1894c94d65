package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/firnlog/firn/broker"
)

type serveFlags struct {
	broker.Config
	file                string
	settings            pairs
	logLevel, logFormat string
}

func newServeCommand(p *process) *cobra.Command {
	var flags serveFlags
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run a broker",
		Long: `Run a broker. Flags beat variables, which beat the file.

SIGTERM or Ctrl-C uploads everything, releases the bucket and exits 0.
A second signal stops at once, and leaves the rest on disk for the next start.`,
		Example: `  firn serve
  firn serve --bucket s3://my-bucket/firn --data-dir /var/lib/firn
  firn serve --config server.properties -c cache.bytes=1GiB`,
		Args: arguments(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			config, err := flags.resolve(cmd.Flags())
			if err != nil {
				return err
			}
			if config.Logger, err = newLogger(p.stderr, flags.logLevel, flags.logFormat); err != nil {
				return err
			}
			return serve(cmd.Context(), p, config)
		},
	}
	f := cmd.Flags()
	f.StringVar(&flags.DataDir, "data-dir", "./firn-data", "the `DIR` for the head of each partition")
	f.StringVar(&flags.Listen, "listen", defaultListen, "serve Kafka clients at `HOST:PORT`")
	f.StringVar(&flags.Advertise, "advertise", "", "tell clients to use `HOST:PORT`, if that is not --listen")
	f.StringVar(&flags.Admin, "admin", defaultAdmin, "serve the admin HTTP API at `HOST:PORT`")
	f.StringVar(&flags.Bucket, "bucket", "", "the bucket's `URL`: s3://NAME/PREFIX or file:///DIR (default: bucket in the data directory)")
	f.StringVar(&flags.S3Endpoint, "s3-endpoint", "", s3EndpointUsage)
	f.Int32Var(&flags.NodeID, "node-id", 1, "this broker's `ID`")
	f.BoolVar(&flags.TakeOver, "take-over", false, "take the bucket from a broker that did not stop cleanly, and lose what it had not uploaded")
	f.StringVar(&flags.file, "config", "", "a properties `FILE` of settings, such as Kafka's server.properties")
	f.VarP(&flags.settings, "set", "c", "a broker setting; may be repeated")
	f.StringVar(&flags.logLevel, "log-level", "info", "the least `LEVEL` to log: debug, info, warn or error")
	f.StringVar(&flags.logFormat, "log-format", "text", "the `FORMAT` of logs: text or json")
	return cmd
}

const s3EndpointUsage = "the `URL` of an S3 server other than AWS; implies path-style addressing"

// resolve leaves a field of the config empty where the settings are to decide it.
func (s *serveFlags) resolve(flags *pflag.FlagSet) (broker.Config, error) {
	var file map[string]string
	if s.file != "" {
		var err error
		if file, err = broker.LoadSettings(s.file); err != nil {
			return broker.Config{}, err
		}
	}
	// A flag's default yields to any setting, and its variable to -c.
	wins := func(flag string, settings ...string) bool {
		f := flags.Lookup(flag)
		for _, name := range settings {
			if _, typed := s.settings.typed[name]; typed && fromVariable(f) {
				return false
			}
		}
		return f.Changed
	}
	c := broker.Config{TakeOver: s.TakeOver, Settings: s.settings.over(file), Version: buildVersion()}
	if wins("data-dir", "log.dirs", "log.dir") {
		c.DataDir = s.DataDir
	}
	if wins("listen", "listeners") {
		c.Listen = s.Listen
	}
	if wins("advertise", "advertised.listeners") {
		c.Advertise = s.Advertise
	}
	if wins("admin", "admin.address") {
		c.Admin = s.Admin
	}
	if wins("bucket", "bucket") {
		c.Bucket = s.Bucket
	}
	if wins("s3-endpoint", "s3.endpoint") {
		c.S3Endpoint = s.S3Endpoint
	}
	if wins("node-id", "node.id", "broker.id") {
		if c.NodeID = s.NodeID; c.NodeID == 0 { // which the field takes for unset
			c.Settings["node.id"], c.Settings["broker.id"] = "0", "0"
		}
	}
	return c, nil
}

func newLogger(w io.Writer, level, format string) (*slog.Logger, error) {
	var least slog.Level
	if least.UnmarshalText([]byte(level)) != nil {
		return nil, fmt.Errorf("--log-level is %q; want debug, info, warn or error", level)
	}
	options := &slog.HandlerOptions{Level: least}
	switch format {
	case "text":
		return slog.New(slog.NewTextHandler(w, options)), nil
	case "json":
		return slog.New(slog.NewJSONHandler(w, options)), nil
	default:
		return nil, fmt.Errorf("--log-format is %q; want text or json", format)
	}
}

func serve(ctx context.Context, p *process, config broker.Config) error {
	signals := make(chan os.Signal, 2)
	p.catchSignals(signals)

	running, stop := untilSignal(ctx, signals)
	defer stop()
	b, err := broker.Start(running, config)
	if err != nil {
		if running.Err() != nil {
			return errors.New("stopped by a signal before the broker had started; nothing is lost")
		}
		return err
	}
	printOpening(p.stdout, b)
	select {
	case <-running.Done():
		config.Logger.Info("stopping: uploading everything; signal again to stop at once")
	case <-b.Done():
	}
	stop()

	closing, abandon := untilSignal(context.WithoutCancel(ctx), signals)
	defer abandon()
	err = b.Close(closing)
	switch {
	case b.Err() != nil:
		return fmt.Errorf("%w: another broker has taken %s; to serve it from here again, stop that one and use an empty --data-dir", b.Err(), b.BucketURL())
	case err != nil && closing.Err() != nil:
		return fmt.Errorf("stopped at once: %s may hold records that the bucket lacks; start again on that directory to upload them", b.DataDir())
	}
	return err
}

// untilSignal returns a context that the next signal ends. Once stop has
// returned, no later signal is taken.
func untilSignal(parent context.Context, signals <-chan os.Signal) (ctx context.Context, stop func()) {
	ctx, cancel := context.WithCancel(parent)
	done := make(chan struct{})
	go func() {
		defer close(done)
		select {
		case <-signals:
			cancel()
		case <-ctx.Done():
		}
	}()
	return ctx, func() { cancel(); <-done }
}
