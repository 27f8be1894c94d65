package main

import (
	"fmt"
	"io"
	"log/slog"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/firnlog/firn/broker"
	"github.com/firnlog/firn/internal/kafkaconf"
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
  firn serve --bucket s3://my-bucket/firn --etcd http://etcd:2379 --node-id 2 --listen :9092
  firn serve --config server.properties -c cache.bytes=1GiB`,
		Args: arguments(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			config, err := flags.resolve(cmd.Flags(), p.getenv)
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
	for _, o := range settingFlags {
		f.String(o.flag, o.fallback, o.usage)
	}
	f.BoolVar(&flags.TakeOver, "take-over", false, "take the bucket from a broker that did not stop cleanly, and lose what it had neither uploaded nor journaled")
	f.StringVar(&flags.file, "config", "", "a properties `FILE` of settings, such as Kafka's server.properties")
	f.VarP(&flags.settings, "set", "c", "a broker setting; may be repeated")
	f.StringVar(&flags.logLevel, "log-level", "info", "the least `LEVEL` to log: debug, info, warn or error")
	f.StringVar(&flags.logFormat, "log-format", "text", "the `FORMAT` of logs: text or json")
	return cmd
}

// settingFlags are the flags that stand for one setting each.
var settingFlags = []struct{ flag, setting, fallback, usage string }{
	{"etcd", "etcd.endpoints", "", "join the cluster whose etcd is at `URL,URL`"},
	{"etcd-prefix", "etcd.prefix", "/firn", "the `PREFIX` of the cluster's keys in etcd"},
	{"etcd-ca", "etcd.ca.file", "", "the PEM `FILE` of certificates to trust for etcd"},
	{"etcd-cert", "etcd.cert.file", "", "the PEM `FILE` of a certificate to show to etcd"},
	{"etcd-key", "etcd.key.file", "", "the PEM `FILE` of that certificate's key"},
	{"etcd-user", "etcd.user", "", "the `USER` for etcd"},
	{"etcd-password-file", "etcd.password.file", "", "the `FILE` that holds that user's password"},
	{"superuser-password-file", "superuser.password.file", "", "the `FILE` that holds the password of the first user, admin; or set $" + superuserVariable},
}

// superuserVariable has no flag, since every user of a machine can read command lines.
const superuserVariable = "FIRN_SUPERUSER_PASSWORD"

const s3EndpointUsage = "the `URL` of an S3 server other than AWS; implies path-style addressing"

// resolve leaves a field of the config empty where the settings are to decide it.
func (s *serveFlags) resolve(flags *pflag.FlagSet, getenv func(string) string) (broker.Config, error) {
	for name := range s.settings.typed {
		if kafkaconf.IsSecret(name) {
			return broker.Config{}, fmt.Errorf("%s is a secret, and every user of this machine can read a command line; put it in the --config file", name)
		}
	}
	var file map[string]string
	if s.file != "" {
		var err error
		if file, err = kafkaconf.Load(s.file); err != nil {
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
	for _, o := range settingFlags {
		if wins(o.flag, o.setting) {
			c.Settings[o.setting] = flags.Lookup(o.flag).Value.String()
		}
	}
	if password := getenv(superuserVariable); flags.Changed("superuser-password-file") {
		delete(c.Settings, "superuser.password")
	} else if password != "" {
		c.Settings["superuser.password"] = password
		delete(c.Settings, "superuser.password.file")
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
