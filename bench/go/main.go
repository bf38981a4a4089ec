// Command go measures the Go core on one workload's folder, beside a bare OPA
// query and the hash of the policy input. It prints JSON for bench/run.py.
package main

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"flag"
	"log"
	"os"
	"path/filepath"
	"runtime"
	"runtime/pprof"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/rego"

	_ "github.com/libacs/libacs/internal/heapfloor"
	"github.com/libacs/libacs/internal/service"
	"github.com/libacs/libacs/wire"
)

func must[T any](result T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return result
}

type timing struct {
	Median   time.Duration `json:"median_ns"`
	P99      time.Duration `json:"p99_ns"`
	Decision any           `json:"decision,omitempty"`
}

func main() {
	profile := flag.String("profile", "", "write a CPU profile of the core alone to this file")
	flag.Parse()
	ctx, folder := context.Background(), flag.Arg(0)
	request := must(os.ReadFile(filepath.Join(folder, "request.json")))
	config := must(json.Marshal(wire.Source{Path: filepath.Join(folder, "manifest.yaml")}))
	core := must(service.New(ctx, config, service.Host{Getenv: os.Getenv}))
	// From the request's bytes to the result's bytes, as the C ABI calls it.
	decider := func() func() {
		var answer []byte
		return func() { answer = core.Call(ctx, answer[:0], "evaluate", request) }
	}
	if *profile != "" {
		must(0, pprof.StartCPUProfile(must(os.Create(*profile))))
		throughput(1, 3*time.Second, decider)
		pprof.StopCPUProfile()
		return
	}

	_, result := core.Evaluate(ctx, nil, request)
	canonical := result.PolicyInput.AppendJSON(nil)
	query := must(rego.New(rego.Query("data.bench.verdict"), rego.Load([]string{filepath.Join(folder, "policy")}, nil)).PrepareForEval(ctx))
	input := rego.EvalParsedInput(must(ast.InterfaceToValue(json.RawMessage(canonical))))
	var bare rego.ResultSet
	timings := interleave(decider(), func() { bare = must(query.Eval(ctx, input)) }, func() { sha256.Sum256(canonical) })
	timings[0].Decision, timings[1].Decision = result.Verdict.Decision, bare[0].Expressions[0].Value.(map[string]any)["decision"]

	const span = 400 * time.Millisecond
	must(0, json.NewEncoder(os.Stdout).Encode(map[string]any{
		"core": timings[0], "opa": timings[1], "hash": timings[2],
		"resources": map[string]any{
			"allocated_bytes":    allocated(decider()),
			"two_thread_speedup": throughput(2, span, decider) / throughput(1, span, decider),
		},
	}))
}

// interleave times each call, taking turns so that all sides meet the same machine.
func interleave(sides ...func()) []timing {
	const span, turn = time.Second, 2 * time.Millisecond
	samples := make([][]time.Duration, len(sides))
	for began := time.Now(); time.Since(began) < span; {
		for i, side := range sides {
			for end := time.Now().Add(turn); time.Now().Before(end); {
				start := time.Now()
				side()
				samples[i] = append(samples[i], time.Since(start))
			}
		}
	}
	timings := make([]timing, len(sides))
	for i, times := range samples {
		slices.Sort(times)
		timings[i] = timing{Median: times[len(times)/2], P99: times[len(times)*99/100]}
	}
	return timings
}

// throughput returns calls per second.
func throughput(threads int, span time.Duration, newCall func() func()) float64 {
	var calls atomic.Int64
	var group sync.WaitGroup
	start := time.Now()
	for range threads {
		group.Go(func() {
			call, count := newCall(), int64(0)
			for ; time.Since(start) < span; count++ {
				call()
			}
			calls.Add(count)
		})
	}
	group.Wait()
	return float64(calls.Load()) / time.Since(start).Seconds()
}

// allocated returns all the bytes that one call asks for, which bounds its peak.
func allocated(call func()) uint64 {
	var before, after runtime.MemStats
	// Two collections empty the pools, so that reused buffers count.
	runtime.GC()
	runtime.GC()
	runtime.ReadMemStats(&before)
	call()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}
