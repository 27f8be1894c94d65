package report

import (
	"fmt"
	"html"
	"math"
	"strconv"
	"strings"
)

// The chart's geometry, in pixels. Its axis is logarithmic.
const (
	width, top, lineHeight = 900, 64, 17
	parityX, perDoubling   = 500, 80
	lowest, highest        = 0.5, 16
)

const chartStyle = `<style>
text{font:12px sans-serif;fill:#24292f} .title{font-size:15px} .title,.section{font-weight:bold}
.met{fill:#2b7bba} .missed{fill:#e08a2e} .grid{stroke:#d8dee4} .target{stroke:#24292f;stroke-width:2}
</style>`

// Chart returns an SVG of the rows whose target is a ratio to Kafka. A longer
// bar is better for Firn, whether the row is of a rate or of a cost.
func (t Table) Chart() string {
	var bars strings.Builder
	y, section := top, ""
	for _, r := range t {
		better, target, ok := r.advantage()
		if !ok {
			continue
		}
		if r.Section != section {
			y, section = y+lineHeight/2, r.Section
			fmt.Fprintf(&bars, `<text class="section" x="10" y="%d">%s</text>`+"\n", y+12, plain(section))
			y += lineHeight
		}
		class, left, right := "missed", min(x(better), parityX), max(x(better), parityX)
		if r.Met == "yes" {
			class = "met"
		}
		fmt.Fprintf(&bars, `<text x="22" y="%d">%s</text><rect class="%s" x="%d" y="%d" width="%d" height="12"/>`, y+12, plain(r.Work), class, left, y+2, right-left)
		fmt.Fprintf(&bars, `<path class="target" d="M%d %dv16"/><text x="%d" y="%d">%.1f×</text>`+"\n", x(target), y, max(right, x(target))+6, y+12, better)
		y += lineHeight
	}

	var svg strings.Builder
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" viewBox="0 0 %[1]d %[2]d">`+"\n%s\n", width, y+10, chartStyle)
	svg.WriteString(`<rect width="100%" height="100%" fill="white"/>` + "\n")
	svg.WriteString(`<text class="title" x="10" y="22">How many times better Firn does than Apache Kafka</text>` + "\n")
	svg.WriteString(`<text x="10" y="40">A black mark is the target. Blue meets it, and orange misses it.</text>` + "\n")
	for times := lowest; times <= highest; times *= 2 {
		fmt.Fprintf(&svg, `<path class="grid" d="M%d %dV%d"/><text x="%[1]d" y="%[4]d" text-anchor="middle">%[5]g×</text>`+"\n", x(times), top, y, top-6, times)
	}
	return svg.String() + bars.String() + "</svg>\n"
}

// advantage returns the row's ratio and target, turned so that more is better.
func (r Row) advantage() (better, target float64, ok bool) {
	var bound string
	better, err := strconv.ParseFloat(r.Ratio, 64)
	if n, _ := fmt.Sscan(r.Target, &bound, &target); n < 2 || err != nil || !strings.HasPrefix(r.Against, "Kafka") {
		return 0, 0, false
	}
	if bound == "≤" {
		return 1 / better, 1 / target, true
	}
	return better, target, true
}

func x(times float64) int {
	return parityX + int(math.Round(perDoubling*math.Log2(min(max(times, lowest), highest))))
}

func plain(markdown string) string { return html.EscapeString(strings.ReplaceAll(markdown, "`", "")) }
