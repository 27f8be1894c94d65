package chaos

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firnlog/firn/internal/testkit/firnproc"
	"github.com/firnlog/firn/internal/testkit/peers"
	"github.com/firnlog/firn/test/chaos/internal/history"
)

// operate trims logs and changes configs.
func (r *round) operate(random *rand.Rand) {
	client := r.client(patient)
	defer client.Close()
	for pause(r.working, between(random, 0, 600*time.Millisecond)) { // no slower pace would get round to every kind
		ctx, cancel := context.WithTimeout(r.working, patient)
		t, done := pick(random, topics...), "configs changed"
		var err error
		switch dice := random.IntN(4); {
		case t.fickle && dice < 2:
			done, err = "replication factors changed", r.command(ctx, random, "topic", "alter", t.name, "--replication-factor", pick(random, "1", "2"))
		case t.fickle:
			err = alter(ctx, client, t.name, "cleanup.policy", pick(random, "compact", "delete", "compact,delete"))
		case dice == 0 && !t.compacted:
			done, err = "trims", r.trim(ctx, client, history.Log{Topic: t.name, Partition: random.Int32N(partitions)}, random.Float64()*0.6)
		case dice == 0:
			done, err = "compactions asked for", r.command(ctx, random, "compact", t.name)
		case dice == 1:
			err = alter(ctx, client, t.name, "segment.bytes", pick(random, "2048", "8192", "65536"))
		default:
			err = alter(ctx, client, t.name, "local.retention.ms", pick(random, "0", "500", "-2"))
		}
		if cancel(); err == nil {
			r.tally.add(done, 1)
		}
	}
}

// command runs the binary against any broker.
func (r *round) command(ctx context.Context, random *rand.Rand, args ...string) error {
	b, cmd := pick(random, r.Brokers...), peers.Command(r.t, r.binary, args...)
	cmd.Env = firnproc.Environ("FIRN_BROKERS="+b.Addr, "FIRN_ADMIN="+b.Admin)
	if err := cmd.Start(); err != nil {
		return err
	}
	defer context.AfterFunc(ctx, func() { _ = cmd.Process.Kill() })()
	return cmd.Wait()
}

func alter(ctx context.Context, client *kgo.Client, topic, name, value string) error {
	results, err := kadm.NewClient(client).AlterTopicConfigs(ctx, []kadm.AlterConfig{{Name: name, Value: &value}}, topic)
	if err != nil {
		return err
	}
	return results[0].Err
}

// trim deletes a share of the offsets so far.
func (r *round) trim(ctx context.Context, client *kgo.Client, l history.Log, share float64) error {
	trim := note(r.recorder, &r.history.Trims, history.Trim{Log: l, Span: r.begin(), Below: int64(share * float64(r.highest(l)))})
	var offsets kadm.Offsets
	offsets.AddOffset(l.Topic, l.Partition, trim.Below, -1)
	results, err := kadm.NewClient(client).DeleteRecords(ctx, offsets)
	if err = errors.Join(err, results.Error()); err == nil {
		trim.Ended = r.now()
	}
	return err
}

// recreate makes a topic, fills it, reads it and deletes it, again and again under one name.
func (r *round) recreate(random *rand.Rand) {
	const name = "phoenix"
	var id kadm.TopicID
	for life := 0; rest(r.working, random, time.Second); life++ {
		factor, l := pick[int16](random, 1, 2), history.Log{Topic: fmt.Sprint(name, "#", life)}
		lossy := factor == 1 && r.losesDisks
		r.mu.Lock()
		r.history.Topics[l.Topic] = &history.Topic{Lossy: lossy}
		r.mu.Unlock()

		client := r.client(patient, kgo.ProducerLinger(0))
		former := id
		r.insist(func(ctx context.Context) (err error) {
			// One whose answer was lost may have been made in an earlier life.
			if _, err = kadm.NewClient(client).CreateTopic(ctx, 1, factor, map[string]*string{"segment.bytes": new("2048")}, name); err == nil || errors.Is(err, kerr.TopicAlreadyExists) {
				id, err = agreedID(ctx, client, name)
			}
			if err == nil && id == former {
				err = errors.New("no broker has heard of the new topic")
			}
			return err
		})
		outcomes, producer := make(chan error, 30), random.Int64()
		for range cap(outcomes) {
			r.send(r.finishing, client, name, history.Write{Log: l, Key: "k", Producer: producer}, func(err error) { outcomes <- err })
			rest(r.working, random, 30*time.Millisecond)
		}
		for range cap(outcomes) {
			<-outcomes
		}
		if last := r.highest(l); last > 0 && !lossy {
			r.scan(r.finishing, name, history.Scan{Log: l, Goal: last}, last, 1<<20)
		} else {
			r.glance(name, history.Scan{Log: l}, 1<<20)
		}
		r.insist(func(ctx context.Context) error { return deleteByID(ctx, client, id) })
		client.Close()
		r.tally.add("topics made and deleted", 1)
	}
}

// insist repeats a request until it succeeds.
func (r *round) insist(request func(context.Context) error) {
	for {
		ctx, cancel := context.WithTimeout(r.finishing, patient)
		err := request(ctx)
		if cancel(); err == nil || !pause(r.finishing, 100*time.Millisecond) {
			return
		}
	}
}

// agreedID asks every broker. As in Kafka, one that has not heard of a deletion goes on
// serving the old topic under its name.
func agreedID(ctx context.Context, client *kgo.Client, name string) (id kadm.TopicID, err error) {
	for i, broker := range client.SeedBrokers() {
		req := kmsg.NewPtrMetadataRequest()
		req.Topics = []kmsg.MetadataRequestTopic{{Topic: &name}}
		resp, err := req.RequestWith(ctx, broker)
		if err != nil {
			return id, err
		}
		topic := resp.Topics[0]
		if topic.ErrorCode != 0 || i > 0 && topic.TopicID != id {
			return id, errors.New("the brokers differ")
		}
		id = topic.TopicID
	}
	return id, nil
}

// deleteByID cannot hit the next topic of the name, however late it lands.
func deleteByID(ctx context.Context, client *kgo.Client, id kadm.TopicID) error {
	req := kmsg.NewPtrDeleteTopicsRequest()
	req.Topics = []kmsg.DeleteTopicsRequestTopic{{TopicID: id}}
	resp, err := req.RequestWith(ctx, client)
	if err != nil || resp.Topics[0].ErrorCode == kerr.UnknownTopicID.Code {
		return err
	}
	return kerr.ErrorForCode(resp.Topics[0].ErrorCode)
}
