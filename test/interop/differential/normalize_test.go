package differential

import (
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// A tree is an answer in the form that is compared. Under ".Field" or
// "[element]" it has another tree, or a string.
type tree map[string]any

const (
	closed   = "connection closed"
	null     = "null"
	someText = "some text"
)

// identities are the fields that tell the elements of a list apart. The
// protocol gives such lists no order.
var identities = []string{"Topic", "TopicID", "Partition", "Group", "ResourceName", "Name", "MemberID", "InstanceID", "Key", "ApiKey", "TransactionalID", "User", "Mechanism"}

// aclParts tell ACLs and their resources apart, and only all together.
var aclParts = []string{"ResourceName", "ResourceType", "ResourcePatternType", "Principal", "Host", "Operation", "PermissionType"}

// ordered are the lists whose order has a meaning all the same.
var ordered = []string{"ConfigSynonyms", "Headers", "Records"}

var anyRound = regexp.MustCompile(`^"r\d+-`)

// normalize turns an answer into a tree, without what must differ between two
// brokers: ids, addresses, paths, clock readings, wording and idle order.
func (s *script) normalize(answer any) any {
	if answer == nil {
		return closed
	}
	return s.walk("", reflect.ValueOf(answer))
}

func (s *script) walk(field string, v reflect.Value) any {
	if leaf, ok := s.mask(field, v.Interface()); ok {
		return leaf
	}
	switch v.Kind() {
	case reflect.Pointer:
		if v.IsNil() {
			return null
		}
		return s.walk(field, v.Elem())
	case reflect.Struct:
		fields := tree{}
		for f, value := range v.Fields() {
			if f.IsExported() {
				fields["."+f.Name] = s.walk(f.Name, value)
			}
		}
		return fields
	case reflect.Slice:
		return s.walkList(field, v)
	case reflect.String:
		return strconv.Quote(strings.Replace(v.String(), s.prefix, "", 1))
	}
	return fmt.Sprint(v.Interface())
}

func (s *script) walkList(field string, v reflect.Value) any {
	if v.Type().Elem().Kind() != reflect.Struct {
		return fmt.Sprint(v.Interface())
	}
	list := tree{}
	for i := range v.Len() {
		element := s.walk(field, v.Index(i)).(tree)
		label := identity(element)
		if label == "" || slices.Contains(ordered, field) {
			label = strconv.Itoa(i)
		}
		if anyRound.MatchString(label) {
			continue // a list of everything has the topics and groups of other rounds too
		}
		for label = strings.Trim(label, `"`); list["["+label+"]"] != nil; {
			label += " again"
		}
		list["["+label+"]"] = element
	}
	return list
}

// identity returns the first of the identities that is set, or else one that is blank.
func identity(element tree) (blank string) {
	if element[".Principal"] != nil || element[".ACLs"] != nil {
		var parts []string
		for _, field := range aclParts {
			if part, ok := element["."+field].(string); ok {
				parts = append(parts, strings.Trim(part, `"`))
			}
		}
		return `"` + strings.Join(parts, " ") + `"`
	}
	for _, field := range identities {
		switch label, _ := element["."+field].(string); label {
		case "":
		case null, `""`, noID:
			blank = "blank"
		default:
			return label
		}
	}
	return blank
}

const noID = "no id"

// mask gives the fields that are not compared by their plain value.
func (s *script) mask(field string, value any) (any, bool) {
	switch v := value.(type) {
	case kmsg.Tags:
		return strconv.Itoa(v.Len()), true
	case []byte:
		if v == nil {
			return null, true
		} else if field == "RecordBatches" {
			return s.walk(field, reflect.ValueOf(s.unpack(v))), true
		}
		return fmt.Sprintf("%q", v), true
	case [16]byte:
		if v == [16]byte{} {
			return noID, true
		}
		return s.meaning(v), true
	case *string:
		if field == "ErrorMessage" || field == "Documentation" {
			if v == nil || *v == "" || *v == errorName(0) {
				return null, true
			}
			return someText, true
		}
	case []string:
		if field == "SupportedMechanisms" {
			return fmt.Sprint(slices.Sorted(slices.Values(v))), true
		}
	case string:
		if v != "" && slices.Contains([]string{"MemberID", "LeaderID", "ClusterID", "Dir"}, field) {
			return s.meaning(v), true
		}
	case int16:
		if strings.HasSuffix(field, "ErrorCode") {
			return errorName(v), true
		} else if field == "ApiKey" {
			return kmsg.NameForKey(v), true
		}
	case int32:
		switch port := fmt.Sprint(":", v); {
		case field == "Port" && strings.HasSuffix(s.broker.addr, port):
			return "the broker's", true
		case field == "Port" && strings.HasSuffix(s.broker.plaintext, port):
			return "the plaintext listener's", true
		case field == "SessionID" && v != 0:
			return s.meaning(sessionID(v)), true
		}
	case int64:
		switch {
		case field == "ProducerID" && v >= 0:
			return s.meaning(producerID(v)), true
		case strings.Contains(field, "Time") && isNow(v):
			return "now", true
		case (field == "TotalBytes" || field == "UsableBytes") && v > 0:
			return "some", true
		}
	}
	return nil, false
}

// These keep the numbers that a broker hands out apart, as aliases.
type (
	producerID int64
	sessionID  int32
)

func (s *script) meaning(id any) string {
	if meaning, ok := s.aliases[id]; ok {
		return meaning
	}
	return "an id"
}

func errorName(code int16) string {
	if code == 0 {
		return "NONE"
	}
	if err := kerr.TypedErrorForCode(code); err.Code == code {
		return err.Message
	}
	return strconv.Itoa(int(code))
}

// firstError returns an error if any part of an answer has one.
func firstError(resp kmsg.Response) error {
	if resp == nil {
		return errors.New(closed)
	}
	var search func(reflect.Value) error
	search = func(v reflect.Value) (err error) {
		switch {
		case v.Kind() == reflect.Struct:
			for f, value := range v.Fields() {
				if f.Name == "ErrorCode" {
					err = kerr.ErrorForCode(int16(value.Int()))
				} else {
					err = search(value)
				}
				if err != nil {
					break
				}
			}
		case v.Kind() == reflect.Slice && v.Type().Elem().Kind() == reflect.Struct:
			for i := 0; i < v.Len() && err == nil; i++ {
				err = search(v.Index(i))
			}
		}
		return err
	}
	if err := search(reflect.ValueOf(resp).Elem()); err != nil {
		return fmt.Errorf("%s v%d: %w", kmsg.NameForKey(resp.Key()), resp.GetVersion(), err)
	}
	return nil
}
