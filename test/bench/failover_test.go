package bench

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/firnlog/firn/internal/testkit/firncluster"
	"github.com/firnlog/firn/internal/testkit/firnproc"
	"github.com/firnlog/firn/internal/testkit/must"
	"github.com/firnlog/firn/test/bench/internal/load"
	"github.com/firnlog/firn/test/bench/internal/report"
)

const (
	pause quantity = "pause:s"

	failoverSection section = "Longest pause of writes, with three brokers"
)

// A steady producer fails its benchmark if a write fails.
type steady struct {
	*load.Steady
	b *testing.B
}

// startSteady returns once every partition has taken a write.
func startSteady(b *testing.B, t load.Topic, seeds kgo.Opt) steady {
	producer, err := load.StartSteady(b.Context(), t, seeds)
	must.Pass(b, err)
	s := steady{producer, b}
	s.catchUp()
	return s
}

func (s steady) catchUp() {
	now := time.Now()
	firnproc.Eventually(s.b, func() error {
		if !s.Passed(now) {
			return errors.New("a partition takes no writes")
		}
		return nil
	})
}

func (s steady) stop() (longestPause time.Duration) {
	s.catchUp()
	longestPause, err := s.Stop(s.b.Context())
	must.Pass(s.b, err)
	return longestPause
}

// BenchmarkFailover has the brokers and the client at their defaults.
func BenchmarkFailover(b *testing.B) {
	c := firncluster.Start(b, 3)
	topic := load.Topic{Name: "events", Partitions: 12}
	c.Brokers[0].CreateTopic(topic.Name, topic.Partitions)

	during := func(leadIn time.Duration, event func(producer steady, controller *firncluster.Broker)) figures {
		controller := c.Settle(c.Brokers...)
		producer := startSteady(b, topic, c.Seeds())
		time.Sleep(leadIn)
		event(producer, controller)
		return figures{pause: producer.stop().Seconds()}
	}
	destroying := func(choose func(controller *firncluster.Broker) *firncluster.Broker) func() figures {
		// franz-go asks for metadata every 5 s at most, so each round kills at another point of that.
		round := 0
		return func() figures {
			var victim *firncluster.Broker
			defer func() { victim.Start(); round++ }()
			return during(time.Duration(6-round%5)*time.Second, func(_ steady, controller *firncluster.Broker) {
				victim = choose(controller)
				victim.Destroy()
			})
		}
	}
	results := takeTurns(b,
		destroying(func(controller *firncluster.Broker) *firncluster.Broker { return c.Without(controller)[0] }),
		destroying(func(controller *firncluster.Broker) *firncluster.Broker { return controller }),
		func() figures {
			return during(2*time.Second, func(producer steady, _ *firncluster.Broker) {
				for _, broker := range c.Brokers {
					broker.Stop()
					broker.Start()
					c.Settle(c.Brokers...)
					producer.catchUp()
				}
			})
		},
	)
	failoverSection.add(b,
		worstPause("A leader is killed, and its disk deleted", results[0], atMost(10)),
		worstPause("The same, and it is the controller", results[1], atMost(10)),
		worstPause("A rolling restart", results[2], atMost(2)),
	)
}

// worstPause holds every turn to the target, and not only the median.
func worstPause(work string, s series, t target) report.Row {
	r, worst := alone(work, pause, s, noTarget), slices.Max(s.values(pause))
	r.Firn += ", at worst " + pause.format(worst) + "; no write fails"
	t.judge(&r, worst, pause.unit())
	return r
}
