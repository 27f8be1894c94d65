package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/firnlog/firn/broker"
	"github.com/firnlog/firn/internal/testkit/etcdtest"
)

// comesToShow is shows for what takes a while.
func (s *shell) comesToShow(line, row string) {
	s.t.Helper()
	tick := time.NewTicker(10 * time.Millisecond)
	defer tick.Stop()
	for deadline := time.Now().Add(patience); !strings.Contains(strings.Join(strings.Fields(s.run(line)), " "), row); <-tick.C {
		if time.Now().After(deadline) {
			s.t.Fatalf("firn %s never shows %q:\n%s", line, row, s.run(line))
		}
	}
}

func TestTheEtcdFlagsMakeBrokersOneCluster(t *testing.T) {
	etcd, s := etcdtest.Start(t), newShell(t)
	shared := fmt.Sprintf(" --bucket file://%s --etcd %s --etcd-prefix /mine -c broker.session.timeout.ms=3600000", t.TempDir(), etcd.URL)
	first := s.serve(serveIn(t.TempDir()) + shared + " -c broker.rack=east")
	second := s.serve(serveIn(t.TempDir()) + shared + " --node-id 2")
	s.env["FIRN_ADMIN"] = strings.TrimPrefix(opening(second, "Admin"), "http://")
	if n := etcd.Count("/mine/brokers/"); n != 2 {
		t.Errorf("etcd has %d brokers under the prefix", n)
	}

	s.run("topic create t --partitions 2")
	s.comesToShow("status", "t 2 3 journal 0")
	s.shows("status", "Controller node 1 etcd connected, as node 2 sees it", "1 "+strings.TrimSuffix(opening(first, "Kafka"), ",")+" east serving 1")
	s.pipe("", "serve --admin "+anyPort+" "+serveIn(t.TempDir())+shared+" --node-id 2").fails("node 2 is running already")

	first.signals <- os.Interrupt
	first.succeeds()
	s.comesToShow("status", "Controller node 2")
	s.comesToShow("status t", "0 2 3 journal - - - 0 - 1 2 3 journal")
}

func TestEachEtcdFlagReachesItsOption(t *testing.T) {
	s, address, missing := newShell(t), closedPort(t), filepath.Join(t.TempDir(), "missing")
	for flags, want := range map[string]string{
		"--etcd 127.0.0.1": "write http://HOST:PORT",
		"--etcd http://" + address + ",https://" + address:                                 "mixes http and https",
		"--etcd https://" + address + " --etcd-ca " + missing:                              "--etcd-ca: the file cannot be read",
		"--etcd https://" + address + " --etcd-cert " + missing:                            "both --etcd-cert and --etcd-key",
		"--etcd https://" + address + " --etcd-cert " + missing + " --etcd-key " + missing: "--etcd-cert and --etcd-key: open",
		"--etcd " + address + " --etcd-user firn":                                          "both --etcd-user and --etcd-password-file",
		"--etcd " + address + " --etcd-user firn --etcd-password-file " + missing:          "--etcd-password-file: the file cannot be read",
		"--etcd-user firn --etcd-password-file " + missing:                                 "needs --etcd",
		"--etcd-ca " + missing: "needs --etcd",
	} {
		s.fails("serve --admin "+anyPort+" "+serveIn(t.TempDir())+" "+flags, want)
	}
}

func TestAnAbsentBrokerIsNamedAndCanBeWrittenOff(t *testing.T) {
	etcd, bucket, s := etcdtest.Start(t), "file://"+t.TempDir(), newShell(t)
	start := func(node int32, leaseMs string) {
		s.startBroker(broker.Config{
			NodeID: node, DataDir: t.TempDir(), Listen: anyPort, Bucket: bucket, Etcd: []string{etcd.URL},
			Settings: map[string]string{"broker.session.timeout.ms": leaseMs},
		})
	}
	start(1, "3600000")
	s.pipe("ada:1\nalan:2\n", "produce t -K :").succeeds()
	s.run("topic create plain --replication-factor 1")
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	_ = s.broker.Close(ended) // which leaves its records on its disk
	etcd.Delete("/firn/brokers/1")
	start(2, "1000")

	s.comesToShow("status", "An absent broker may still have old records (node 1, absent-broker) Where: t-0")
	s.shows("status", "Where: plain-0 Why: it waits for the disk of node 1 What to do: start that broker", "1 - - absent", "firn write-off 1")
	s.shows("status plain", "0 none 1 disk ? ? ? ? ? blocked")
	id := decoded[printedReceipt](t, s.run("erase --topic t --key ada --json")).ID
	s.comesToShow("erasures "+id, "node 1 had the partition")

	s.fails("write-off 2", "node 2 is running")
	s.fails("write-off 3", "never been a node 3")
	s.fails("write-off one", "a node id is a number from 0 up")
	s.fails("write-off", "name the broker by its node id")
	s.fails("write-off 1 2", `unexpected argument "2"`)
	s.shows("erasures "+id, "node 1 had the partition")
	s.shows("write-off 1", "no longer wait for the absent disk of node 1")
	s.shows("erasures "+id+" --wait", "State done", "Written off data directory", "of node 1")
	s.prints("consume t", "2\n")
}
