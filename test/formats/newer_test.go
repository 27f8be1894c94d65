package formats

import (
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/firnlog/firn/internal/format"
	"github.com/firnlog/firn/internal/testkit/must"
)

func TestABrokerRefusesANewerCatalogAndChangesNothing(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	must.Pass(t, os.CopyFS(dir, os.DirFS("testdata/v1")))
	catalog := filepath.Join(dir, "bucket", "catalog")
	frame := []byte(must.Read(t, catalog))
	binary.BigEndian.PutUint16(frame[4:], format.Version+1)
	must.Pass(t, os.WriteFile(catalog, format.End(frame[:len(frame)-4]), 0o600))
	before := contents(t, dir)

	refusal := newBroker(t, dir).Refused().Stderr
	if want := fmt.Sprint("written by a newer Firn: format version ", format.Version+1); !strings.Contains(refusal, want) {
		t.Errorf("the refusal lacks %q:\n%s", want, refusal)
	}
	after := contents(t, dir)
	for name, content := range before {
		if now, found := after[name]; !found || now != content {
			t.Errorf("%s has changed", name)
		}
	}
}
