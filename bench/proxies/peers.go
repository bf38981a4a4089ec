package main

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
)

const (
	completion = `{"id":"c","object":"chat.completion","created":1,"model":"approved","choices":[{"index":0,"finish_reason":"stop",` +
		`"message":{"role":"assistant","content":"Your order left our warehouse today."}}],"usage":{"prompt_tokens":9,"completion_tokens":8,"total_tokens":17}}`
	chunk = `data: {"id":"c","object":"chat.completion.chunk","created":1,"model":"approved","choices":[{"index":0,"delta":%s,"finish_reason":%s}]}` + "\n\n"
)

// provider answers at once, but ends no stream until all of a round's have begun and /end is asked for.
func provider() http.Handler {
	begun, end := make(chan struct{}, openStreams), make(chan struct{})
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		switch {
		case r.URL.Path == "/begun":
			for range openStreams {
				<-begun
			}
		case r.URL.Path == "/end":
			for range openStreams {
				end <- struct{}{}
			}
		case bytes.Contains(body, []byte(`"stream"`)):
			for range streamTokens {
				fmt.Fprintf(w, chunk, `{"content":"word "}`, "null")
			}
			check(http.NewResponseController(w).Flush())
			begun <- struct{}{}
			<-end
			fmt.Fprintf(w, chunk+"data: [DONE]\n\n", "{}", `"stop"`)
		default:
			w.Header().Set("Content-Type", "application/json")
			_, _ = io.WriteString(w, completion)
		}
	})
}

func plainProxy(upstream string) http.Handler {
	proxy := httputil.NewSingleHostReverseProxy(must(url.Parse(upstream)))
	proxy.Transport = &http.Transport{MaxIdleConnsPerHost: 256}
	return proxy
}

func serve(handler http.Handler) {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	fmt.Printf("listening on http://%s\n", listener.Addr())
	check(http.Serve(listener, handler)) //nolint:gosec // It serves the benchmark alone.
}

func serveMCP() {
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		var request struct{ ID json.RawMessage }
		check(json.Unmarshal(lines.Bytes(), &request))
		fmt.Printf(`{"jsonrpc":"2.0","id":%s,"result":{"content":[{"type":"text","text":"paid 20"}]}}`+"\n", request.ID)
	}
}
