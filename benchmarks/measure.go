package main

import (
	"context"
	"fmt"
	"log"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

// A sample is one measurement of cycles. The costs are for each cycle.
type sample struct {
	cycles, perSecond, allocations float64
	latency                        time.Duration
	clientMicros, serverMicros     float64
}

var names atomic.Int64

func newName() string { return strconv.FormatInt(names.Add(1), 10) }

// cycles takes and releases new names on so many goroutines, spread over the locks.
func (s *site) cycles(duration time.Duration, goroutines int, locks ...lock) sample {
	return s.measure(func() int64 {
		var done, failed atomic.Int64
		var stop atomic.Bool
		var workers sync.WaitGroup
		time.AfterFunc(duration, func() { stop.Store(true) })
		for i := range goroutines {
			workers.Go(func() {
				for first := true; first || !stop.Load(); first = false {
					if locks[i%len(locks)](context.Background(), newName(), func() {}) == nil {
						done.Add(1)
					} else {
						failed.Add(1)
					}
				}
			})
		}
		workers.Wait()
		if failed.Load() > 0 {
			log.Printf("%d cycles failed, and do not count", failed.Load())
		}
		return done.Load()
	}, goroutines)
}

func (s *site) measure(run func() (cycles int64), atOnce int) sample {
	var before, after runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&before)
	server, client, start := s.serverCPU(), clientCPU(), time.Now()
	count := float64(max(run(), 1))
	elapsed := time.Since(start)
	client, server = clientCPU()-client, s.serverCPU()-server
	runtime.ReadMemStats(&after)
	return sample{
		cycles: count, perSecond: count / elapsed.Seconds(), allocations: float64(after.Mallocs-before.Mallocs) / count,
		latency:      time.Duration(float64(elapsed) * float64(atOnce) / count),
		clientMicros: float64(client.Microseconds()) / count, serverMicros: float64(server.Microseconds()) / count,
	}
}

func clientCPU() time.Duration {
	var usage syscall.Rusage
	check(syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func (s *site) serverCPU() time.Duration {
	return time.Duration(s.sumOfInfo("cpu", `used_cpu_(?:sys|user):([\d.]+)`) * float64(time.Second))
}

// sumOfInfo adds up a figure over the nodes that are not frozen.
func (s *site) sumOfInfo(section, pattern string) (sum float64) {
	for _, node := range s.Nodes() {
		info, _ := node.Do("INFO", section)
		for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(info, -1) {
			sum += must(strconv.ParseFloat(match[1], 64))
		}
	}
	return sum
}

// liveMemory is the heap and the goroutines' stacks, after a collection.
func liveMemory() float64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // the second empties the pools
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc + stats.StackInuse)
}

// alternate measures each contender on fresh servers, in an order that turns round, so that a slow spell falls on all alike.
func alternate[T any](rounds int, contenders []contender, measure func(contender, *site) T) [][]T {
	results := make([][]T, len(contenders))
	for round := range rounds {
		for i := range contenders {
			if round%2 == 1 {
				i = len(contenders) - 1 - i
			}
			onSite(contenders[i].nodes, func(s *site) { results[i] = append(results[i], measure(contenders[i], s)) })
		}
	}
	return results
}

// A series is one figure from each round.
type series []float64

func seriesOf[T any](results []T, figure func(T) float64) (s series) {
	for _, result := range results {
		s = append(s, figure(result))
	}
	return s
}

func (s series) quantile(q float64) float64 {
	return slices.Sorted(slices.Values(s))[int(q*float64(len(s)))]
}

func (s series) median() float64 { return s.quantile(0.5) }

// over divides round by round, so that each ratio is of neighbours in time.
func (s series) over(other series) (ratios series) {
	for i := range s {
		ratios = append(ratios, s[i]/other[i])
	}
	return ratios
}

// String gives the median and the range.
func (s series) String() string {
	return fmt.Sprintf("%s (%s–%s)", figure(s.median()), figure(slices.Min(s)), figure(slices.Max(s)))
}

// figure keeps three significant digits.
func figure(value float64) string {
	rounded := strconv.FormatFloat(must(strconv.ParseFloat(fmt.Sprintf("%.3g", value), 64)), 'f', -1, 64)
	if value >= 1000 {
		return rounded[:len(rounded)-3] + "," + rounded[len(rounded)-3:]
	}
	return rounded
}

func table(title string, columns ...string) {
	fmt.Printf("\n### %s\n\n", title)
	row(columns...)
	fmt.Println("|---|" + strings.Repeat("--:|", len(columns)-1))
}

func row(cells ...string) { fmt.Println("| " + strings.Join(cells, " | ") + " |") }

func (c contender) String() string {
	if c.nodes == 1 {
		return c.name + ", 1 node"
	}
	return fmt.Sprintf("%s, %d nodes", c.name, c.nodes)
}

func inMillis(d time.Duration) float64 { return d.Seconds() * 1000 }
