package e2e

import (
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/firnlog/firn/internal/testkit/firnproc"
	"github.com/firnlog/firn/internal/testkit/must"
)

// A mistake changes the options of a broker that would otherwise start.
type mistake struct {
	name string
	make func(*firnproc.Options)
	says []string // what went wrong, and what to do
}

func variable(setting string) func(*firnproc.Options) {
	return func(o *firnproc.Options) { o.Env = append(slices.Clone(o.Env), setting) }
}

func setting(setting string) func(*firnproc.Options) {
	return func(o *firnproc.Options) { o.Settings = []string{setting} }
}

func TestAMistakeAtStartGetsOneLineAndHarmsNothing(t *testing.T) {
	t.Parallel()
	bucket := newBucket(t, "MINIO_SITE_REGION=us-east-1")
	b := firnproc.Start(t, bucket.options())
	b.Do("uploaded\n", "produce", "events")
	b.Do("", "compact", "events")
	b.Do("only on disk\n", "produce", "events")
	b.Kill()

	otherBucket, emptyBucket := *bucket, *bucket
	otherBucket.url, emptyBucket.url = bucket.server.NewBucket(t), bucket.server.NewBucket(t)
	other := firnproc.Start(t, otherBucket.options())
	other.Do("another cluster's\n", "produce", "events")
	other.Kill()

	neighbour := firnproc.Start(t, firnproc.Options{})
	kafkas := directoryWith(t, "meta.properties", "events-0/00000000000000000000.log")
	photos := directoryWith(t, "holiday.jpg")
	deadEnd := "http://" + firnproc.ReserveAddr(t)

	stored := func() []map[string]string {
		return []map[string]string{
			bucket.objects(), otherBucket.objects(), emptyBucket.objects(),
			files(t, b.DataDir), files(t, other.DataDir), files(t, neighbour.DataDir), files(t, kafkas), files(t, photos),
		}
	}
	for _, m := range []mistake{
		{"a bucket that does not exist", func(o *firnproc.Options) { o.Bucket = "s3://absent" }, []string{`no bucket "absent"`, "--bucket"}},
		{"a bucket without its scheme", func(o *firnproc.Options) { o.Bucket = "bucket-1" }, []string{"bucket-1", "s3://NAME/PREFIX"}},
		{"an empty bucket", func(o *firnproc.Options) { o.Bucket = emptyBucket.url }, []string{"holds no cluster", "--bucket"}},
		{"another prefix", func(o *firnproc.Options) { o.Bucket += "/typo" }, []string{"holds no cluster", "--bucket"}},
		{"no bucket", func(o *firnproc.Options) { o.Bucket, o.Endpoint = "", "" }, []string{b.DataDir, "--bucket"}},
		{"an endpoint where nothing listens", func(o *firnproc.Options) { o.Endpoint = deadEnd }, []string{deadEnd, "--s3-endpoint"}},
		{"a wrong region", variable("AWS_REGION=eu-west-1"), []string{"eu-west-1", "AWS_REGION"}},
		{"a wrong access key", variable("AWS_ACCESS_KEY_ID=nobody"), []string{"access key", "AWS_ACCESS_KEY_ID"}},
		{"a wrong secret key", variable("AWS_SECRET_ACCESS_KEY=wrong"), []string{"secret key", "AWS_SECRET_ACCESS_KEY"}},
		{"no credentials", func(o *firnproc.Options) { o.Env = nil }, []string{"no credentials", "AWS_ACCESS_KEY_ID"}},
		{"a used Kafka port", func(o *firnproc.Options) { o.Addr = neighbour.Addr }, []string{neighbour.Addr, "in use", "--listen"}},
		{"a used admin port", func(o *firnproc.Options) { o.Admin = neighbour.Admin }, []string{neighbour.Admin, "in use", "--admin"}},
		{"a locked data directory", func(o *firnproc.Options) { o.DataDir = neighbour.DataDir }, []string{neighbour.DataDir, "stop the broker"}},
		{"Kafka's data directory", func(o *firnproc.Options) { o.DataDir = kafkas }, []string{kafkas, "Kafka", "empty"}},
		{"a directory of other files", func(o *firnproc.Options) { o.DataDir = photos }, []string{photos, "holiday.jpg", "empty"}},
		{"another cluster's data directory", func(o *firnproc.Options) { o.DataDir = other.DataDir }, []string{"belongs to cluster", "--data-dir"}},
		{"another cluster's data directory and --take-over", func(o *firnproc.Options) { o.DataDir, o.Flags = other.DataDir, takeOver }, []string{"belongs to cluster"}},
		{"a misspelt setting", setting("cache.byte=1GiB"), []string{"cache.byte", "cache.bytes"}},
		{"a setting that is no number", setting("num.partitions=many"), []string{"num.partitions", "many"}},
		{"a setting out of range", setting("object.bytes=1"), []string{"object.bytes"}},
		{"a security setting", setting("authorizer.class.name=Acl"), []string{"authorizer.class.name"}},
	} {
		t.Run(m.name, func(t *testing.T) {
			before, options := stored(), b.Options
			m.make(&options)
			expectRefusal(t, firnproc.New(t, options).Refused(), m.says...)
			for i, after := range stored() {
				expectUnchanged(t, before[i], after)
			}
		})
	}

	b.Start()
	expectRecords(t, b, "events", "uploaded", "only on disk")
	other.Start()
	expectRecords(t, other, "events", "another cluster's")
	neighbour.Stop()
}

func TestABadTopicGetsOneLineAndIsNotCreated(t *testing.T) {
	t.Parallel()
	bucket := newBucket(t)
	b := firnproc.Start(t, bucket.options())
	b.CreateTopic("users", 1, "cleanup.policy=compact")
	b.Do("London\n", "produce", "users", "--key", "ada")
	before := bucket.objects()

	for _, c := range []struct{ args, says []string }{
		{[]string{"two words"}, []string{"two words", "letters"}},
		{[]string{"../up"}, []string{"../up", "letters"}},
		{[]string{".."}, []string{`".."`}},
		{[]string{strings.Repeat("n", 250)}, []string{"249"}},
		{[]string{"users"}, []string{"users", "exists"}},
		{[]string{"t", "--partitions", "0"}, []string{"partition"}},
		{[]string{"t", "-c", "retension.ms=1"}, []string{"retension.ms", "retention.ms"}},
		{[]string{"t", "-c", "retention.ms=1h"}, []string{"retention.ms", "1h"}},
		{[]string{"t", "-c", "cleanup.policy=compacted"}, []string{"cleanup.policy", "compacted", "delete"}},
		{[]string{"t", "-c", "min.cleanable.dirty.ratio=2"}, []string{"min.cleanable.dirty.ratio"}},
		{[]string{"t", "-c", "remote.storage.enable=false"}, []string{"remote.storage.enable", "bucket"}},
	} {
		expectRefusal(t, b.Try("", append([]string{"topic", "create"}, c.args...)...), c.says...)
	}
	expectRefusal(t, b.Try("hello\n", "produce", "two words"), "two words")
	expectUnchanged(t, before, bucket.objects())

	expectRefusal(t, b.Try("no key\n", "produce", "users"), "users", "key")
	expectRecords(t, b, "users", "London")
}

// expectRefusal requires one line on stderr, which has each of the words.
func expectRefusal(t *testing.T, r firnproc.Result, says ...string) {
	t.Helper()
	t.Log(r.Stderr)
	if r.Code != 2 || r.Stdout != "" || strings.Count(r.Stderr, "\n") != 1 || !strings.HasPrefix(r.Stderr, "firn: ") {
		t.Errorf("want exit 2 and one line on stderr; got exit %d, stdout %q and stderr %q", r.Code, r.Stdout, r.Stderr)
	}
	for _, words := range says {
		if !strings.Contains(r.Stderr, words) {
			t.Errorf("%q does not say %q", r.Stderr, words)
		}
	}
}

func expectRecords(t *testing.T, b *firnproc.Broker, topic string, values ...string) {
	t.Helper()
	if got, want := b.Do("", "consume", topic), strings.Join(values, "\n")+"\n"; got != want {
		t.Errorf("%s holds %q, want %q", topic, got, want)
	}
}

func expectUnchanged(t *testing.T, before, after map[string]string) {
	t.Helper()
	names := maps.Clone(before)
	maps.Copy(names, after)
	for name := range names {
		was, existed := before[name]
		if is, exists := after[name]; is != was || exists != existed {
			t.Errorf("%s has changed; it existed before: %v, and exists now: %v", name, existed, exists)
		}
	}
}

// files returns the content of each file under a directory.
func files(t *testing.T, dir string) map[string]string {
	t.Helper()
	contents := map[string]string{}
	must.Pass(t, filepath.WalkDir(dir, func(path string, d fs.DirEntry, err error) error {
		var data []byte
		if err == nil && !d.IsDir() {
			data, err = os.ReadFile(path)
		}
		contents[path] = string(data)
		return err
	}))
	return contents
}

func directoryWith(t *testing.T, names ...string) string {
	dir := t.TempDir()
	for _, name := range names {
		path := filepath.Join(dir, name)
		must.Pass(t, os.MkdirAll(filepath.Dir(path), 0o700))
		must.Pass(t, os.WriteFile(path, []byte("not Firn's"), 0o600))
	}
	return dir
}
