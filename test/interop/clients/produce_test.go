package clients

import (
	"fmt"
	"strings"

	"github.com/firnlog/firn/internal/record"
	"github.com/firnlog/firn/internal/testkit/must"
)

var codecs = []record.Codec{record.None, record.Gzip, record.Snappy, record.LZ4, record.Zstd}

func produceInEveryCodec(p *player) {
	const records = 200
	var (
		sent       []message
		stdin      strings.Builder
		codecNames []string
	)
	for i := range records {
		// Some clients send a batch plain if it would not shrink, and a batch may
		// be one record. So each value compresses well by itself.
		m := message{offset: int64(i), key: fmt.Sprint("key-", i), value: strings.Repeat(fmt.Sprint("value-", i, "."), 100)}
		sent = append(sent, m)
		fmt.Fprintln(&stdin, m.key, m.value)
	}
	for _, codec := range codecs {
		codecNames = append(codecNames, codec.String())
	}

	p.createTopic(len(codecs))
	p.start("producer", stdin.String(), "produce", codecNames...).wait()
	p.compact()

	for i, stored := range p.inspect() {
		codec, size := codecs[i], 0
		batches := p.download(stored)
		for _, b := range batches {
			if size += b.Size(); b.Codec() != codec {
				p.t.Fatalf("a batch that was to be in %v is stored in %v", codec, b.Codec())
			}
		}
		if err := difference(p.decode(batches), sent); err != nil {
			p.t.Errorf("in %v: %v", codec, err)
		}
		if shrunk := size < stdin.Len()/2; shrunk != (codec != record.None) {
			p.t.Errorf("in %v, records of %d bytes take %d", codec, stdin.Len(), size)
		}
	}
}

// decode returns the records of batches, as those of partition 0.
func (p *player) decode(batches []record.Batch) (messages []message) {
	p.t.Helper()
	for _, b := range batches {
		must.Pass(p.t, b.Each(func(r record.Record) bool {
			messages = append(messages, message{offset: r.Offset, key: string(r.Key), value: string(r.Value)})
			return true
		}))
	}
	return messages
}
