package broker

import (
	"slices"
	"strconv"
	"testing"

	"github.com/firnlog/firn/broker/internal/auth"
	"github.com/firnlog/firn/internal/catalog"
)

func TestRepeatedFiltersCannotInflateTheListOfDeletedACLs(t *testing.T) {
	const count = 1000
	var acls []catalog.ACL
	for i := range count {
		acls = append(acls, catalog.ACL{Name: strconv.Itoa(i)})
	}
	anything := auth.Filter{Resource: 1, Pattern: 1, Operation: 1, Permission: 1}
	kept, matches := splitACLs(acls, slices.Repeat([]auth.Filter{anything}, count))
	if len(kept) != 0 || !slices.Equal(matches[0], acls) {
		t.Errorf("%d ACLs were kept, and the first filter lists %d of %d", len(kept), len(matches[0]), count)
	}
	if got, want := len(slices.Concat(matches...)), count+maxRepeatedACLs; got != want {
		t.Errorf("the filters list %d ACLs, want %d", got, want)
	}
}
