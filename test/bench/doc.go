// Package bench measures the firn binary beside Apache Kafka and the machine's
// own limits. It holds benchmarks only, which need Linux, and prints a table.
// docs/performance.md has their method and figures.
//
//	make figures                              # and rewrite that page's table and chart
//	go test ./test/bench -bench Latency -rounds 1
package bench
