// Go makes its own system calls, and brings threads, preemption by signal, and vfork.
package main

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"sync/atomic"
	"syscall"
	"time"
)

func must(err error) {
	if err != nil {
		panic(err)
	}
}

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
	go func() {
		for i := 0; i < 2000 && !stop.Load(); i++ { // and here it comes inside the hook
			syscall.RawSyscall(syscall.SYS_SCHED_YIELD, 0, 0, 0)
			time.Now()
		}
	}()
	sizes := make(chan int)
	for i := 1; i <= 20; i++ {
		reader, writer, err := os.Pipe()
		must(err)
		go func(n int) { writer.Write(make([]byte, n*10000)); writer.Close() }(i)
		go func() { data, _ := io.ReadAll(reader); sizes <- len(data) }()
	}
	total := 0
	for i := 0; i < 20; i++ {
		total += <-sizes
	}
	time.Sleep(time.Millisecond)
	runtime.GC()
	stop.Store(true)

	caught := make(chan os.Signal, 1)
	signal.Notify(caught, syscall.SIGUSR1)
	must(syscall.Kill(os.Getpid(), syscall.SIGUSR1))
	fmt.Println(total, faults(), <-caught)

	if len(os.Args) > 1 {
		output, err := exec.Command(os.Args[1], os.Args[2:]...).Output()
		must(err)
		fmt.Printf("the child said: %s", output)
	}
}
