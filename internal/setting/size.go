package setting

import (
	"errors"
	"fmt"
	"math"
	"math/big"
	"regexp"
	"strings"
)

// A bare K, M or G is left out: it is a power of two to the JVM and a power of
// ten to Kubernetes.
var units = map[string]int64{
	"": 1, "b": 1,
	"kib": 1 << 10, "mib": 1 << 20, "gib": 1 << 30, "tib": 1 << 40,
	"kb": 1e3, "mb": 1e6, "gb": 1e9, "tb": 1e12,
}

// A fraction needs a unit, so that 1.000 is not taken for one byte.
var sizePattern = regexp.MustCompile(`^(?:(\d+)|(\d+(?:\.\d+)?) ?([a-z]+))$`)

// Size is a number of bytes from least to most: plain, or with a unit as in 256MiB.
func Size(least, most int64) Kind {
	return Kind{TypeLong, func(text string) (Value, error) {
		m := sizePattern.FindStringSubmatch(strings.ToLower(text))
		if m == nil || units[m[3]] == 0 {
			return Value{}, errors.New("want a number of bytes, or a size such as 256MiB (KiB, MiB, GiB, TiB, KB, MB, GB, TB)")
		}
		size, _ := new(big.Rat).SetString(m[1] + m[2]) // the pattern has checked it
		size.Mul(size, big.NewRat(units[m[3]], 1))
		n := new(big.Int).Quo(size.Num(), size.Denom())
		switch {
		case n.IsInt64() && least <= n.Int64() && n.Int64() <= most:
			return Number(n.Int64()), nil
		case n.IsInt64() && most == math.MaxInt64:
			return Value{}, fmt.Errorf("want %d or more bytes", least)
		default:
			return Value{}, fmt.Errorf("want from %d to %d bytes", least, most)
		}
	}}
}
