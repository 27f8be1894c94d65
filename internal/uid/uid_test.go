package uid

import (
	"encoding/json"
	"testing"
)

func TestNewIDsDifferAndNeverLookLikeAFlag(t *testing.T) {
	seen := map[ID]bool{}
	for range 2000 {
		id := New()
		if seen[id] || id.IsZero() || id.String()[0] == '-' {
			t.Fatalf("got %s", id)
		}
		seen[id] = true
	}
}

func TestIDsAreWrittenAsKafkaWritesThem(t *testing.T) {
	for id, want := range map[ID]string{{15: 1}: `"AAAAAAAAAAAAAAAAAAAAAQ"`, {0xff, 0xef, 0xfe}: `"_-_-AAAAAAAAAAAAAAAAAA"`} {
		var back ID
		text, _ := json.Marshal(id)
		if err := json.Unmarshal(text, &back); string(text) != want || back != id || err != nil {
			t.Errorf("wrote %s, want %s; read %s, %v", text, want, back, err)
		}
	}
}

func TestOtherTextIsNoID(t *testing.T) {
	for _, text := range []string{"", "AAAA", "AAAAAAAAAAAAAAAAAAAAAQ==", "AAAAAAAAAAAAAAAAAAAAAQAA", "+AAAAAAAAAAAAAAAAAAAAQ"} {
		var id ID
		if err := id.UnmarshalText([]byte(text)); err == nil || !id.IsZero() {
			t.Errorf("%q was read as %s, %v", text, id, err)
		}
	}
}
