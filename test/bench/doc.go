// Package bench measures the firn binary against the machine's own limits. It
// holds benchmarks only; docs/performance.md has their method and figures.
//
//	make bench PACKAGES=./test/bench
package bench
