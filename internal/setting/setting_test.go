package setting

import (
	"math"
	"strings"
	"testing"
)

func TestValuesAreSpeltAsKafkaDescribesThem(t *testing.T) {
	double, size := Double(0, math.MaxFloat64), Size(0, math.MaxInt64)
	for _, c := range []struct {
		kind       Kind
		text, want string
	}{
		{Bool, " TRUE ", "true"}, {Int(0), "+007", "7"}, {Long(-1), "9223372036854775807", "9223372036854775807"},
		{List, "b , a", "b,a"}, {List, " ", ""},
		{double, "0.00", "0.0"}, {double, "1", "1.0"}, {double, ".5", "0.5"}, {double, "0.0001", "1.0E-4"},
		{double, "10485760", "1.048576E7"}, {double, "1.7976931348623157E308", "1.7976931348623157E308"},
		{size, "1000", "1000"}, {size, "256MiB", "268435456"}, {size, "1.5 gib", "1610612736"}, {size, "2MB", "2000000"},
	} {
		if v, err := c.kind.Parse(c.text); v.Text != c.want || err != nil {
			t.Errorf("%q is read as %q, %v; want %q", c.text, v.Text, err, c.want)
		}
	}
}

func TestABadValueIsToldWhatIsWanted(t *testing.T) {
	size := Size(10, math.MaxInt64)
	for _, c := range []struct {
		kind  Kind
		texts []string
		want  string
	}{
		{Bool, []string{"", "yes", "1"}, "true or false"},
		{Int(1), []string{"", "1.0", "1e3", "1,000", "1_000", "0x10", "7d"}, "whole number"},
		{Int(1), []string{"0", "-99999999999999999999"}, "1 or more"},
		{Int(1), []string{"2147483648"}, "to 2147483647"},
		{Long(1), []string{"9223372036854775808"}, "to 9223372036854775807"},
		{Double(0, 1), []string{"NaN", "Inf", "1.01", "-0.1", "0,5", "50%"}, "from 0 to 1"},
		{OneOf("CreateTime", "LogAppendTime"), []string{"createtime"}, "CreateTime, LogAppendTime"},
		{size, []string{"", "-1", "256M", "1,5GiB", "1.000", "GiB", "1e9"}, "such as 256MiB"},
		{size, []string{"9"}, "10 or more"},
		{size, []string{"9999999999TiB"}, "to 9223372036854775807"},
	} {
		for _, text := range c.texts {
			if _, err := c.kind.Parse(text); err == nil || !strings.Contains(err.Error(), c.want) {
				t.Errorf("%q: got %v, want %q", text, err, c.want)
			}
		}
	}
}

func TestNearestForgivesCaseAndSlips(t *testing.T) {
	names := []string{"retention.bytes", "retention.ms", "segment.ms"}
	for misspelt, want := range map[string]string{"RETENTION_MS": "retention.ms", "retenton.byte": "retention.bytes", "segmnet.ms": "segment.ms"} {
		if got := Nearest(misspelt, names); got != want {
			t.Errorf("nearest to %q is %q, want %q", misspelt, got, want)
		}
	}
}
