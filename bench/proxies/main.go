// Command proxies times acs gateway beside a plain reverse proxy, and acs mcp-proxy beside its server alone.
package main

import (
	"bufio"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

const (
	calls, rounds, clients    = 5000, 5, 16
	openStreams, streamTokens = 500, 200

	question = `{"model":"approved","messages":[{"role":"user","content":"Where is my order?"}]`
	toolCall = `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"pay","arguments":{"amount":20}}}` + "\n"
)

var (
	policies = [][2]string{{"Two conditions", "bench/proxies/simple"}, {"Searches and redacts", "tests/proxies/chat"}}
	client   = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: clients}}
)

func main() {
	switch self, first := must(os.Executable()), os.Args[1]; first {
	case "provider":
		serve(provider())
	case "plain":
		serve(plainProxy(os.Args[2]))
	case "mcp":
		serveMCP()
	default:
		upstream := start(self, "provider")
		defer upstream.stop()
		gateway := func(flags ...string) *process {
			return start(append([]string{first, "gateway", "--listen", "127.0.0.1:0", "--upstream", upstream.url()}, flags...)...)
		}
		fmt.Println("| Policy | Gateway's median | Plain proxy's | Ratio | Requests a second | Plain proxy's | Ratio | MCP proxy adds |\n|---|---|---|---|---|---|---|---|")
		for _, policy := range policies {
			times, rates := compareHTTP(gateway(policy[1]), start(self, "plain", upstream.url()))
			mcp := compareMCP(start(first, "mcp-proxy", policy[1], "--", self, "mcp"), start(self, "mcp"))
			fmt.Printf("| %s | %.0f µs | %.0f µs | %.2f | %.0f | %.0f | %.2f | %.0f µs |\n",
				policy[0], times[0], times[1], times[0]/times[1], rates[0], rates[1], rates[0]/rates[1], mcp[0]-mcp[1])
		}
		for _, release := range []string{"whole", "incremental"} {
			fmt.Printf("\n%d open streams, %s: %d MB\n", openStreams, release, peakWithStreams(gateway(policies[1][1], "--stream-release", release), upstream))
		}
	}
}

func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}

func must[T any](result T, err error) T {
	check(err)
	return result
}

type process struct {
	*exec.Cmd
	in  io.Writer
	out *bufio.Reader
	url func() string
}

func start(command ...string) *process {
	cmd := exec.Command(command[0], command[1:]...) //nolint:gosec,noctx // These are the benchmark's own programs.
	p := &process{Cmd: cmd, in: must(cmd.StdinPipe()), out: bufio.NewReader(must(cmd.StdoutPipe()))}
	p.url = sync.OnceValue(func() string { return strings.Fields(must(p.out.ReadString('\n')))[2] })
	check(cmd.Start())
	return p
}

func (p *process) stop() {
	check(p.Process.Signal(os.Interrupt))
	_ = p.Wait() // It ends by that signal.
}

// post fails unless the answer has the wanted text, so that no block is timed.
func (p *process) post(path, body, want string) {
	response := must(client.Post(p.url()+path, "application/json", strings.NewReader(body))) //nolint:noctx,bodyclose // Nothing cancels it, and it is closed below.
	defer response.Body.Close()
	expect(string(must(io.ReadAll(response.Body))), want)
}

func expect(answer, want string) {
	if !strings.Contains(answer, want) {
		log.Panicf("wanted %q in %s", want, answer)
	}
}

// inTurns returns the median of each side's figures.
func inTurns(sides []*process, turns int, measure func(*process) float64) (medians []float64) {
	figures := make([][]float64, len(sides))
	for range turns {
		for i, side := range sides {
			figures[i] = append(figures[i], measure(side))
		}
	}
	for _, each := range figures {
		medians = append(medians, slices.Sorted(slices.Values(each))[turns/2])
	}
	return medians
}

func microseconds(call func(*process)) func(*process) float64 {
	return func(side *process) float64 {
		started := time.Now()
		call(side)
		return time.Since(started).Seconds() * 1e6
	}
}

func compareHTTP(sides ...*process) (times, rates []float64) {
	for _, side := range sides {
		defer side.stop()
	}
	ask := func(side *process) { side.post("/v1/chat/completions", question+"}", completion) }
	return inTurns(sides, calls, microseconds(ask)), inTurns(sides, rounds, func(side *process) float64 {
		var group sync.WaitGroup
		var begun atomic.Int64
		started := time.Now()
		for range clients {
			group.Go(func() {
				for begun.Add(1) <= calls {
					ask(side)
				}
			})
		}
		group.Wait()
		return calls / time.Since(started).Seconds()
	})
}

func compareMCP(sides ...*process) []float64 {
	for _, side := range sides {
		defer side.stop()
	}
	return inTurns(sides, calls, microseconds(func(side *process) {
		must(io.WriteString(side.in, toolCall))
		expect(must(side.out.ReadString('\n')), "paid 20")
	}))
}

// peakWithStreams reads the process's peak once the streams have all been open together, and have ended.
func peakWithStreams(gateway, upstream *process) (megabytes int) {
	defer gateway.stop()
	var group sync.WaitGroup
	for range openStreams {
		group.Go(func() { gateway.post("/v1/chat/completions", question+`,"stream":true}`, "[DONE]") })
	}
	upstream.post("/begun", "", "")
	upstream.post("/end", "", "")
	group.Wait()
	status := must(os.ReadFile(fmt.Sprintf("/proc/%d/status", gateway.Process.Pid)))
	return must(strconv.Atoi(string(regexp.MustCompile(`VmHWM:\s*(\d+)`).FindSubmatch(status)[1]))) * 1024 / 1e6
}
