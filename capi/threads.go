package main

import (
	"runtime"
	"sync"
)

// reserveThreads has Go start its threads early. It keeps them for good, and it aborts the
// process if it needs another after the host has taken all that the system allows.
var reserveThreads = sync.OnceFunc(func() {
	// A thread for each core of a large machine could itself pass the limit, in every forked worker.
	const mostCores, inSystemCalls = 8, 6
	count := min(runtime.GOMAXPROCS(0), mostCores) + inSystemCalls
	var locked, unlocked sync.WaitGroup
	locked.Add(count)
	for range count {
		unlocked.Go(func() {
			runtime.LockOSThread()
			defer runtime.UnlockOSThread()
			locked.Done()
			locked.Wait()
		})
	}
	unlocked.Wait()
})
