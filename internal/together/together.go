// Package together runs jobs side by side. A hook loads its policy for each call, so a second core counts.
package together

import "sync"

// Run returns once all jobs have. A panic in one is the caller's, and does not end the process.
func Run(jobs ...func()) {
	var running sync.WaitGroup
	panics := make([]any, len(jobs))
	for i := 1; i < len(jobs); i++ {
		running.Go(func() {
			defer func() { panics[i] = recover() }()
			jobs[i]()
		})
	}
	if len(jobs) > 0 {
		jobs[0]()
	}
	running.Wait()
	for _, cause := range panics {
		if cause != nil {
			panic(cause)
		}
	}
}
