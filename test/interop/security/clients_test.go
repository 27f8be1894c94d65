package security

import (
	"context"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/firnlog/firn/internal/testkit/firnproc"
	"github.com/firnlog/firn/internal/testkit/must"
	"github.com/firnlog/firn/internal/testkit/peers"
)

// fetchWait is short, since a client that is closing waits for its last fetch.
const fetchWait = 20 * time.Millisecond

// A client sends values, and prints the first few as a member of a group.
type client struct {
	name    string
	produce func(t *testing.T, r route, topic string, values ...string) firnproc.Result
	consume func(t *testing.T, r route, topic, group string, count int) firnproc.Result

	// What it says of each refusal. One that joins no group has no groupDenied.
	wrongPassword, topicDenied, groupDenied string
}

func (s *stage) clients() []client {
	return []client{
		s.javaClient(), kcat(), franzGo(),
		firn("firn", route.firnFlags),
		firn("firn-java-file", func(r route, t *testing.T) []string { return []string{"--command-config", r.javaFile(t)} }),
		firn("firn-kcat-file", func(r route, t *testing.T) []string { return []string{"--command-config", r.librdkafkaFile(t)} }),
	}
}

func (s *stage) javaClient() client {
	return client{
		name: "java",
		produce: func(t *testing.T, r route, topic string, values ...string) firnproc.Result {
			return s.java.run(t, append([]string{"produce", r.javaFile(t), topic}, values...)...)
		},
		consume: func(t *testing.T, r route, topic, group string, count int) firnproc.Result {
			return s.java.run(t, "consume", r.javaFile(t), topic, group, strconv.Itoa(count))
		},
		wrongPassword: "SaslAuthenticationException", topicDenied: "TopicAuthorizationException", groupDenied: "GroupAuthorizationException",
	}
}

func kcat() client {
	command := func(t *testing.T, r route, args ...string) *exec.Cmd {
		return peers.Command(t, peers.Kcat(t), append([]string{"-F", r.librdkafkaFile(t)}, args...)...)
	}
	return client{
		name: "kcat",
		produce: func(t *testing.T, r route, topic string, values ...string) firnproc.Result {
			return run(t, command(t, r, "-P", "-t", topic), values)
		},
		consume: func(t *testing.T, r route, topic, group string, count int) firnproc.Result {
			wait := "fetch.wait.max.ms=" + strconv.Itoa(int(fetchWait.Milliseconds()))
			return run(t, command(t, r, "-X", "auto.offset.reset=earliest", "-X", wait, "-c", strconv.Itoa(count), "-G", group, topic), nil)
		},
		wrongPassword: "SASL authentication error", topicDenied: "Topic authorization failed", groupDenied: "lacks DESCRIBE on group",
	}
}

func franzGo() client {
	result := func(stdout string, err error) firnproc.Result {
		if err != nil {
			return firnproc.Result{Code: 1, Stderr: err.Error()}
		}
		return firnproc.Result{Stdout: stdout}
	}
	// use pings first, since the client retries a refused login for as long as a record may wait.
	use := func(t *testing.T, c *kgo.Client, work func(context.Context) (string, error)) firnproc.Result {
		defer c.Close()
		ctx, cancel := context.WithTimeout(t.Context(), firnproc.Patience)
		defer cancel()
		if err := c.Ping(ctx); err != nil {
			return result("", err)
		}
		return result(work(ctx))
	}
	return client{
		name: "franz-go",
		produce: func(t *testing.T, r route, topic string, values ...string) firnproc.Result {
			c := r.franzGo(t, kgo.DefaultProduceTopic(topic))
			return use(t, c, func(ctx context.Context) (string, error) {
				var records []*kgo.Record
				for _, value := range values {
					records = append(records, kgo.StringRecord(value))
				}
				return "", c.ProduceSync(ctx, records...).FirstErr()
			})
		},
		consume: func(t *testing.T, r route, topic, group string, count int) firnproc.Result {
			c := r.franzGo(t, kgo.ConsumeTopics(topic), kgo.ConsumerGroup(group), kgo.FetchMaxWait(fetchWait))
			return use(t, c, func(ctx context.Context) (printed string, err error) {
				for count > 0 {
					fetches := c.PollRecords(ctx, count)
					if err := fetches.Err(); err != nil {
						return "", err
					}
					fetches.EachRecord(func(r *kgo.Record) { printed, count = printed+string(r.Value)+"\n", count-1 })
				}
				return printed, c.CommitUncommittedOffsets(ctx)
			})
		},
		wrongPassword: "SASL_AUTHENTICATION_FAILED", topicDenied: "TOPIC_AUTHORIZATION_FAILED", groupDenied: "GROUP_AUTHORIZATION_FAILED",
	}
}

func firn(name string, flags func(route, *testing.T) []string) client {
	command := func(t *testing.T, r route, stdin string, args ...string) firnproc.Result {
		return firnproc.Run(t, nil, stdin, slices.Concat(args, flags(r, t), []string{"--brokers", r.addr})...)
	}
	return client{
		name: name,
		produce: func(t *testing.T, r route, topic string, values ...string) firnproc.Result {
			return command(t, r, strings.Join(values, "\n"), "produce", topic)
		},
		consume: func(t *testing.T, r route, topic, _ string, count int) firnproc.Result {
			return command(t, r, "", "consume", topic, "--count", strconv.Itoa(count))
		},
		wrongPassword: "refused the password", topicDenied: "is denied",
	}
}

// run gives a command some lines, and kills it if it hangs.
func run(t *testing.T, cmd *exec.Cmd, lines []string) firnproc.Result {
	var stdout, stderr strings.Builder
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(strings.Join(lines, "\n")+"\n"), &stdout, &stderr
	must.Pass(t, cmd.Start())
	hung := time.AfterFunc(firnproc.Patience, func() { _ = cmd.Process.Kill() })
	_ = cmd.Wait() // the status is in ProcessState
	if !hung.Stop() {
		t.Fatalf("%v hung:\n%s", cmd.Args, &stderr)
	}
	return firnproc.Result{Code: cmd.ProcessState.ExitCode(), Stdout: stdout.String(), Stderr: stderr.String()}
}
