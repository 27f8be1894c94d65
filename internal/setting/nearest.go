package setting

import (
	"math"
	"strings"
)

// maxComparedBytes is longer than any real name. It bounds the work that a
// client's name can cause.
const maxComparedBytes = 100

// Nearest returns the first of the names that are fewest edits from a misspelt one.
func Nearest(misspelt string, names []string) string {
	misspelt = strings.ToLower(misspelt[:min(len(misspelt), maxComparedBytes)])
	nearest, least := "", math.MaxInt
	for _, name := range names {
		if d := distance(misspelt, name); d < least {
			nearest, least = name, d
		}
	}
	return nearest
}

// distance counts the insertions, deletions and substitutions that turn a into b.
func distance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0] = i + 1
		for j := range len(b) {
			substitute := diagonal
			if a[i] != b[j] {
				substitute++
			}
			diagonal = row[j+1]
			row[j+1] = min(substitute, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
