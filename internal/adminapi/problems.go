package adminapi

// MaxPlaces is how many places a Problem names.
const MaxPlaces = 5

// A Problem is one thing that is blocked for one reason, in however many places.
type Problem struct {
	// Summary says what is blocked, and Kind why, in one of a few fixed words.
	Summary string `json:"summary"`
	Kind    string `json:"kind"`
	// Node is the broker that has the problem, or that is waited for.
	Node int32 `json:"node"`
	// Count is the number of partitions or erasures, if it is about those, and Places names the first.
	Count  int      `json:"count,omitempty"`
	Places []string `json:"places,omitempty"`
	// Detail is that of the first place.
	Detail string `json:"detail"`
	Advice string `json:"advice"`
}

// Advice says what to do about a kind of problem or blocker. All are retried without being asked.
func Advice(kind string) string { return advice[kind] }

var advice = map[string]string{
	"transaction":    "wait for it to commit, abort or time out",
	"late-writes":    "wait until then",
	"topic-deletion": "wait for bucket.late.write.ms; if it names an error, let the broker delete from the bucket",
	"sweep":          "lift the Object Lock or legal hold, or allow s3:DeleteObject, s3:DeleteObjectVersion and s3:ListBucketVersions",
	"selectors":      "let the broker delete under erasures/ in the bucket; if the keys are lost, erase them again",
	"bucket":         "restore the broker's access to the bucket",
	"upload":         "let the broker write to the bucket; if a local segment is damaged, delete the records through it",
	"retention":      "let the broker write to the bucket",
	"eviction":       "let the broker delete files in its data directory",
	"repair":         "free or mend the disk of the data directory",
	"stopped":        "mend what stopped the partition, and restart the broker",
	"journal":        "let the broker write and delete under journal/ in the bucket",
	"absent-broker":  "start that broker on its data directory; if the disk is gone for good, run 'firn write-off NODE'",
	"compaction":     "mend what the error names; restore a damaged object, or delete the records through it",
	"busy":           "raise log.cleaner.threads or log.cleaner.io.max.bytes.per.second, or the topic's max.compaction.lag.ms",
	"opening":        "wait for it to open or move; if it stays so, the broker's log says why",
	"unanswered":     "wait for a failover; if the broker runs, check that its peers can reach it",
	"absent-disk":    "start that broker, or give up its latest records with an unclean leader election",
	"disk":           "mend any upload that fails, or raise local.disk.bytes; at the limit, producers wait",
	"journal-sweep":  "let the broker list and delete under journal/ in the bucket",
	"coordinator":    "mend what the error names, which is mostly the bucket or the disk",
	"hanging":        "mend any other problem here; if it stays, end it with 'kafka-transactions abort'",
	"etcd":           "restore etcd, or the way to it; until then no partition moves or fails over",
}
