// Go's runtime brings its own threads, signals, preemption and system calls.
package main

import (
	"fmt"
	"os"
	"runtime"
	"sync/atomic"
	"time"
)

func faults() (recovered bool) {
	defer func() { recovered = recover() != nil }()
	var nowhere *int
	return *nowhere == 0
}

func main() {
	var stop atomic.Bool
	go func() {
		for !stop.Load() { // only a signal can get the collector past this loop
		}
	}()
	sizes := make(chan int)
	for i := 1; i <= 50; i++ {
		go func(n int) { sizes <- len(make([]byte, n*10000)) }(i)
	}
	total := 0
	for i := 0; i < 50; i++ {
		total += <-sizes
	}
	time.Sleep(time.Millisecond)
	runtime.GC()
	stop.Store(true)
	if total != 12750000 || !faults() {
		os.Exit(1)
	}
	fmt.Println("ok")
}
