package main

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/firnlog/firn/broker"
	"github.com/firnlog/firn/internal/adminapi"
	"github.com/firnlog/firn/internal/erasure"
)

type printedReceipt struct {
	erasure.Receipt
	Sources []string
}

func decoded[T any](t *testing.T, text string) (v T) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &v); err != nil {
		t.Fatalf("%v in %q", err, text)
	}
	return v
}

func TestEraseTakesKeysInEveryFormAndCountsEach(t *testing.T) {
	s := withBroker(t, nil)
	s.pipe("Hopper, Grace:1\nHopper:2\n\x00\xff:3\nada:4\nw/1:5\nw/2:6\n\x01z:7\n:8\nw:9\n", "produce a -K :").succeeds()
	s.pipe("ada:1\nalan:2\n", "produce b -K :").succeeds()

	j := s.startWords(strings.NewReader(byteOrderMark+"\r\nada\r\n"), "erase", "--topic", "a", "--topic", "b", "--wait", "--json",
		"--key-prefix", "w/", "--key", "Hopper, Grace", "--key-hex", "00FF", "--key-hex", "0x", "--keys-from", "-", "--key-prefix-hex", "01")
	r := decoded[printedReceipt](t, j.succeeds())
	sources := []string{"--key", "--key-hex #1", "--key-hex #2", "stdin:2", "--key-prefix", "--key-prefix-hex"}
	if r.State != erasure.Done || !slices.Equal(r.Sources, sources) || !slices.Equal(r.Matches, []int64{1, 1, 1, 2, 2, 1}) {
		t.Errorf("the receipt is %s", j.stdout)
	}
	s.prints("consume a --offsets --keys", "0\t1\tHopper\t2\n0\t8\tw\t9\n")
	s.prints("consume b --offsets --keys", "0\t1\talan\t2\n")
	s.shows("erasures "+r.ID, "State done", "a-0 9 7 ", "b-0 2 1 ", "key 4 2 prefix 1 2")
	s.shows("erasures", r.ID+" done", "a,b 6 8 records")
}

func TestAKeyThatMatchesNothingIsNamedAndExits1(t *testing.T) {
	s := withBroker(t, nil)
	s.pipe("ada:1\ngrace:2\n", "produce t -K :").succeeds()
	for _, c := range []struct{ flag, left string }{{"--dry-run", "1\n2\n"}, {"--wait", "2\n"}} {
		j := s.pipe("ada\n\nGrace\n", "erase --topic t --keys-from - "+c.flag)
		if !strings.Contains(j.exits(1), "0 (NONE)") || !strings.Contains(j.stderr.String(), "WARNING: no record matched stdin:3\n") {
			t.Errorf("with %s: stdout %s, stderr %s", c.flag, j.stdout, j.stderr)
		}
		s.prints("consume t", c.left)
	}
	list := decoded[adminapi.Erasures](t, s.run("erasures --json")).Erasures
	if len(list) != 1 {
		t.Fatalf("a dry run and an erasure left %d receipts", len(list))
	}
	s.shows("erasures", "1 matched nothing")
	s.pipe("", "erasures --wait "+list[0].ID).exits(1)
}

func TestOnlyATerminalIsShownTheKeys(t *testing.T) {
	s := withBroker(t, nil)
	s.run("topic create t")
	for _, c := range []struct {
		onTerminal, shown bool
		flags             string
	}{{false, false, ""}, {true, false, "--json"}, {true, true, ""}} {
		s.onTerminal = c.onTerminal
		j := s.pipe("", "erase --topic t --wait --key secret\x1b[2Jé "+c.flags)
		out := j.exits(1)
		if strings.Contains(out, "secret") != c.shown || strings.Contains(out, `"secret\x1b[2J\u00e9"`) != c.shown || strings.Contains(j.stderr.String(), "secret") {
			t.Errorf("%+v: stdout %q, stderr %q", c, out, j.stderr)
		}
	}
}

func TestTheReceiptOfACompactedTopicSaysWhenItsTombstonesExpire(t *testing.T) {
	s := withBroker(t, nil)
	s.run("topic create t -c cleanup.policy=compact")
	s.run("topic create lasting -c cleanup.policy=compact -c delete.retention.ms=9223372036854775807")
	s.pipe("ada:1\n", "produce t -K :").succeeds()
	s.pipe("ada:1\n", "produce lasting -K :").succeeds()
	r := decoded[printedReceipt](t, s.run("erase --topic t --topic lasting --key ada --wait --json"))
	expiry := r.Partitions[1].TombstonesExpireBy
	if expiry <= r.DoneAt {
		t.Errorf("the tombstones expire by %d, and it was done at %d", expiry, r.DoneAt)
	}
	s.shows("erasures "+r.ID, "never t-0", moment(expiry), "tombstone expires it holds its key")
	s.prints("consume t --keys", "ada\tnull\n")
}

func TestBadInputIsRefusedBeforeAnythingIsErased(t *testing.T) {
	s := withBroker(t, nil)
	s.pipe("secret:1\n", "produce t -K :").succeeds()
	for _, c := range []struct {
		want  string
		words []string
	}{
		{`"u"`, []string{"--topic", "u"}},
		{"internal topic", []string{"--topic", "__consumer_offsets"}},
		{"would match every key", []string{"--key-prefix", ""}},
		{"would match every key", []string{"--key-prefix-hex", "0x"}},
		{"--key #2 is empty", []string{"--key", ""}},
		{"--key-hex is empty", []string{"--key-hex", ""}},
		{"--key-hex is not hex", []string{"--key-hex", "secret"}},
		{"no such file", []string{"--keys-from", t.TempDir() + "/absent"}},
		{"is a directory", []string{"--keys-from", t.TempDir()}},
		{"stdin has no keys", []string{"--keys-from", "-"}},
		{"text, trim, exact, hex", []string{"--keys-from", "-", "--keys-format", "csv"}},
		{"only to --keys-from", []string{"--keys-format", "hex"}},
		{"needs --wait", []string{"--max-wait", "1s"}},
		{"in quotes if it has spaces", []string{"secret"}},
	} {
		j := s.startWords(strings.NewReader(""), append([]string{"erase", "--topic", "t", "--key", "secret"}, c.words...)...)
		if j.fails(c.want); strings.Contains(j.stderr.String(), "secret") {
			t.Errorf("the error quotes a key: %s", j.stderr)
		}
	}
	s.fails("erase --key secret", "name a topic")
	s.fails("erase --topic t", "name the keys")
	s.fails("erasures secret", "not an erasure's ID")
	s.fails("erasures "+erasure.NewID(0), "unknown erasure")
	s.fails("erasures --wait", "needs an erasure's ID")
	s.prints("erasures --json", "{\n  \"erasures\": []\n}\n")
	s.prints("consume t", "1\n")
}

func TestAKeyInAVariableIsNotErasedBesideThoseOfFlags(t *testing.T) {
	s := withBroker(t, nil)
	s.pipe("ada:1\ngrace:2\n", "produce t -K :").succeeds()
	s.env["FIRN_KEY"] = "grace"
	s.pipe("ada\n", "erase --topic t --keys-from - --wait").succeeds()
	s.prints("consume t", "2\n")
	s.run("erase --topic t --wait")
	s.prints("consume t", "")
}

func TestWaitNamesABlockerAndRidesOutARestart(t *testing.T) {
	s, config := newShell(t), broker.Config{DataDir: t.TempDir(), Listen: anyPort}
	s.startBroker(config)
	s.run("topic create t")
	producer, err := kgo.NewClient(kgo.SeedBrokers(s.broker.Addr()), kgo.TransactionalID("open"), kgo.TransactionTimeout(10*patience))
	if err != nil {
		t.Fatal(err)
	}
	defer producer.Close()
	if err := producer.BeginTransaction(); err != nil {
		t.Fatal(err)
	}
	if err := producer.ProduceSync(t.Context(), &kgo.Record{Topic: "t", Key: []byte("ada"), Value: []byte("1")}).FirstErr(); err != nil {
		t.Fatal(err)
	}

	j := s.pipe("", "erase --topic t --key ada --wait")
	j.awaits(j.stderr, "t-0 is blocked (transaction): producer ")
	j.awaits(j.stderr, "what to do (transaction): ")
	id := decoded[adminapi.Erasures](t, s.run("erasures --json")).Erasures[0].ID
	if out := s.pipe("", "erasures --wait --max-wait 20ms "+id).exits(3); !strings.Contains(out, "is blocked (transaction)") {
		t.Errorf("the receipt is %s", out)
	}

	config.Listen, config.Admin = s.broker.Addr(), s.broker.AdminAddr()
	s.stopBroker()
	j.awaits(j.stderr, "which does not answer")
	s.startBroker(config)
	if err := producer.EndTransaction(t.Context(), kgo.TryCommit); err != nil {
		t.Fatal(err)
	}
	if out := j.succeeds(); !strings.Contains(out, "1 record") {
		t.Errorf("the receipt is %s", out)
	}
	s.prints("consume t", "")
}

func TestAnErasureWhoseAnswerIsLostMayHaveBeenAccepted(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }))
	defer server.Close()
	s := newShell(t)
	s.fails("erase --topic t --key k --admin "+server.URL, "may have been accepted")
	s.fails("erase --topic t --key k", "check --admin\n")
}
