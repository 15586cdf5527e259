// Goroutines that are pre-empted by signals, stacks that grow and move, and a recovered nil dereference.
package main

import (
	"fmt"
	"runtime"
)

func depth(n int) int {
	if n == 0 {
		runtime.GC()
		return 0
	}
	return depth(n-1) + 1
}

func dereference(pointer *int) (outcome any) {
	defer func() { outcome = recover() }()
	return *pointer
}

func main() {
	go func() {
		for {
		}
	}()
	results := make(chan int)
	for i := 1; i <= 8; i++ {
		go func(n int) { results <- depth(n * 2000) }(i)
	}
	total := 0
	for i := 1; i <= 8; i++ {
		total += <-results
	}
	fmt.Println(total, dereference(nil))
}
