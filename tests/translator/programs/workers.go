// Goroutines that only a signal can preempt, a collector that must stop them, and a recovered fault.
package main

import (
	"fmt"
	"runtime"
	"sort"
	"sync"
)

func dereference(pointer *int) (message string) {
	defer func() { message = fmt.Sprint(recover()) }()
	return fmt.Sprint(*pointer)
}

func main() {
	runtime.GOMAXPROCS(1)
	go func() {
		for {
		}
	}()
	var group sync.WaitGroup
	sums := make([]int, 3)
	for i := range sums {
		group.Add(1)
		go func(i int) {
			defer group.Done()
			numbers := make([]int, 5000)
			for j := range numbers {
				numbers[j] = j * 7919 % (1000 + i)
			}
			sort.Ints(numbers)
			sums[i] = numbers[2500]
		}(i)
	}
	group.Wait()
	runtime.GC()
	fmt.Println(sums, dereference(nil))
}
