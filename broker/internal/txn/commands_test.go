package txn

import (
	"cmp"
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/firnlog/firn/broker/internal/statelog"
)

// command is a line of a transcript: words, and options of the form NAME=VALUE.
// Most name a producer first. The transactional id is "x" unless id= says
// otherwise, a producer is shown as ID.EPOCH, and a partition is TOPIC/NUMBER.
type command struct {
	*world
	words   []string
	options map[string]string
}

var commands = map[string]func(command){
	"init":  func(c command) { c.init(NoProducer, -1) },
	"renew": func(c command) { c.init(c.producer(), -1) },
	"add":   command.add, "write": command.write, "deliver": command.deliver, "restart": command.restart, "set": command.set,
	"reclaim": command.reclaim,
	"commit":  func(c command) { c.end(true) },
	"abort":   func(c command) { c.end(false) },
	"pass":    func(c command) { c.pass(c.duration(c.words[0])) },
}

// run returns what comes of a command, and of the timers that are due at once.
func (w *world) run(line string) []string {
	words := strings.Fields(line)
	c := command{world: w, options: map[string]string{"id": "x", "timeout": "1m", "down": "0s"}}
	for _, word := range words[1:] {
		if name, value, ok := strings.Cut(word, "="); ok {
			c.options[name] = value
		} else {
			c.words = append(c.words, word)
		}
	}
	w.out = nil
	commands[words[0]](c)
	w.pass(0)
	w.check()
	return w.out
}

func (c command) number(text string) int {
	n, err := strconv.Atoi(text)
	c.equal("error", err, nil)
	return n
}

func (c command) duration(text string) time.Duration {
	d, err := time.ParseDuration(text)
	c.equal("error", err, nil)
	return d
}

// producer is who the sender was last told it is, unless as= says otherwise.
func (c command) producer() Producer {
	if id, epoch, ok := strings.Cut(c.options["as"], "."); ok {
		return Producer{int64(c.number(id)), int16(c.number(epoch))}
	}
	return cmp.Or(c.producers[c.words[0]], NoProducer)
}

func (c command) partitions() (partitions []Partition) {
	for _, word := range c.words[1:] {
		topic, number, _ := strings.Cut(word, "/")
		partitions = append(partitions, Partition{topic, int32(c.number(number))})
	}
	return partitions
}

func (c command) init(current Producer, fresh int64) {
	req := Init{ID: c.options["id"], TimeoutMs: int32(c.duration(c.options["timeout"]).Milliseconds()), Current: current, Fresh: fresh}
	c.await(func(t *statelog.Turn, caller statelog.Caller) { c.m.Init(t, caller, req) }, func(a Answer) {
		switch name := c.words[0]; {
		case errors.Is(a.Err, ErrNeedsProducerID):
			c.nextID++
			c.init(current, c.nextID)
		case a.Err != nil:
			c.say("%s <- %s", name, showError(a.Err))
		default:
			c.producers[name] = a.Producer
			c.say("%s <- %d.%d", name, a.Producer.ID, a.Producer.Epoch)
		}
	})
}

func (c command) add() {
	c.await(func(t *statelog.Turn, caller statelog.Caller) {
		c.m.Add(t, caller, c.options["id"], c.producer(), c.partitions())
	}, func(a Answer) { c.say("%s <- %s", c.words[0], showError(a.Err)) })
}

// write is the question that a partition asks before it takes a batch.
func (c command) write() {
	for _, p := range c.partitions() {
		_, err := c.m.Verify(c.options["id"], c.producer(), p)
		c.say("%s", showError(err))
	}
}

func (c command) end(commit bool) {
	var err error
	c.turn(func(t *statelog.Turn) { err = c.m.End(t, c.options["id"], c.producer(), commit) })
	c.say("%s <- %s", c.words[0], showError(err))
}

// reclaim tells of a transaction that a partition has open.
func (c command) reclaim() {
	var settled bool
	c.turn(func(t *statelog.Turn) {
		settled = c.m.Reclaim(t, c.options["id"], c.producer(), c.partitions()[0], false)
	})
	c.say("settled: %v", settled)
}

// deliver does a courier's work.
func (c command) deliver() {
	id := c.options["id"]
	if d, _ := c.m.Decision(id); d != nil {
		verdict := map[bool]string{true: "commit", false: "abort"}[d.Marker.Commit]
		c.say("marker %s %d.%d coordinator=%d to %v", verdict, d.Marker.ProducerID, d.Marker.ProducerEpoch, d.Marker.CoordinatorEpoch, d.Partitions)
	}
	delete(c.asked, id)
	c.turn(func(t *statelog.Turn) { c.m.Complete(t, id) })
}

// restart replaces the machine with one made from the compacted log.
func (c command) restart() {
	c.m = c.restored(c.compacted())
	c.now += c.duration(c.options["down"]).Milliseconds()
	c.epoch++
	clear(c.waiting)
	clear(c.asked)
	c.turn(c.m.Start)
}

// set changes limits, or skips an id to a later epoch.
func (c command) set() {
	for name, limit := range map[string]*int{"ids": &c.m.limits.ids, "partitions": &c.m.limits.partitions, "bytes": &c.m.limits.bytes} {
		if value, ok := c.options[name]; ok {
			*limit = c.number(value)
		}
	}
	if value, ok := c.options["epoch"]; ok {
		next := c.m.byID[c.options["id"]].entry
		next.producer.Epoch = int16(c.number(value))
		c.turn(func(t *statelog.Turn) { c.m.store(t, c.options["id"], next) })
	}
}
