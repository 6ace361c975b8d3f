// Goroutines of two kinds run the same code, and call a function that names their kind wherever they go on.
package main

import (
	"os"
	"runtime"
	"strconv"
	"sync"
	"sync/atomic"
	"time"
)

var sink, flag int32

//go:noinline
func markRed() { atomic.AddInt32(&sink, 1) }

//go:noinline
func markBlue() { atomic.AddInt32(&sink, 2) }

//go:noinline
func grow(levels int, mark func()) int {
	var pad [100]int
	pad[levels%100] = levels
	if levels == 0 {
		runtime.Gosched()
		mark()
		return 0
	}
	return grow(levels-1, mark) + pad[7]
}

//go:noinline
func fail() {
	runtime.Gosched()
	panic("planned")
}

//go:noinline
func survive() {
	defer func() { recover() }()
	fail()
}

// Only a signal can take the thread away from this loop.
//
//go:noinline
func spin() {
	for atomic.LoadInt32(&flag) == 0 {
	}
}

//go:noinline
func request(scenario string, round int, tokens chan int, mark func()) {
	switch scenario {
	case "block":
		token := <-tokens
		mark()
		runtime.Gosched()
		tokens <- token
	case "grow":
		grow(20, mark)
	case "recover":
		survive()
	case "yield":
		runtime.Gosched()
	case "collect":
		if round == 1 {
			runtime.GC()
		}
		time.Sleep(time.Microsecond)
	case "preempt":
		spin()
	}
	mark()
}

//go:noinline
func serve(scenario string, rounds int, tokens chan int, mark func()) {
	for round := 0; round < rounds; round++ {
		request(scenario, round, tokens, mark)
	}
}

//go:noinline
func red(scenario string, rounds int, tokens chan int) { serve(scenario, rounds, tokens, markRed) }

//go:noinline
func blue(scenario string, rounds int, tokens chan int) { serve(scenario, rounds, tokens, markBlue) }

// Arguments: a scenario, and the numbers of goroutines of each kind, of their requests, and of threads.
func main() {
	pairs, _ := strconv.Atoi(os.Args[2])
	rounds, _ := strconv.Atoi(os.Args[3])
	threads, _ := strconv.Atoi(os.Args[4])
	runtime.GOMAXPROCS(threads)
	tokens := make(chan int, 2)
	tokens <- 1
	tokens <- 2
	var group sync.WaitGroup
	for i := 0; i < pairs; i++ {
		group.Add(2)
		go func() { red(os.Args[1], rounds, tokens); group.Done() }()
		go func() { blue(os.Args[1], rounds, tokens); group.Done() }()
	}
	runtime.Gosched()
	time.Sleep(time.Millisecond)
	atomic.StoreInt32(&flag, 1)
	group.Wait()
	// A thread that is still running at the exit loses the end of its trace. Reading these
	// statistics stops every other thread first, so that each goroutine's last switch is recorded.
	runtime.ReadMemStats(new(runtime.MemStats))
}
