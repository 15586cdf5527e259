// Go's primitives. `apart_*` functions never overlap, and `together_*` ones could throughout.
package main

import (
	"runtime"
	"sync"
	"sync/atomic"
)

const turns, updates = 6, 5000

// Each function has two words in the middle of a row, so in a line of their own.
var rows [6][32]int

//go:noinline
func apart_by_mutex(me, count int) { update(&rows[0][16+me], count) }

//go:noinline
func apart_by_channel(me, count int) { update(&rows[1][16+me], count) }

//go:noinline
func apart_by_cond(me, count int) { update(&rows[2][16+me], count) }

//go:noinline
func apart_by_atomic(me, count int) { update(&rows[3][16+me], count) }

//go:noinline
func apart_by_wait_group(me, count int) { update(&rows[4][16+me], count) }

//go:noinline
func together_with_atomic(me, count int) { update(&rows[5][16+me], count) }

func update(word *int, count int) {
	for ; count > 0; count-- {
		*word++
	}
}

var (
	mutex           sync.Mutex
	changed         = sync.NewCond(&mutex)
	turn            int
	flag, statistic int64
	channels        = [2]chan bool{make(chan bool, 1), make(chan bool, 1)}
	first, all      sync.WaitGroup
	ready           sync.WaitGroup
)

func work(me int) {
	runtime.LockOSThread()
	for i := 0; i < turns; i++ {
		mutex.Lock()
		apart_by_mutex(me, updates)
		mutex.Unlock()
	}
	for i := 0; i < turns; i++ {
		<-channels[me]
		apart_by_channel(me, updates)
		channels[1-me] <- true
	}
	for i := me; i < 2*turns; i += 2 {
		mutex.Lock()
		for turn != i {
			changed.Wait()
		}
		mutex.Unlock()
		apart_by_cond(me, updates)
		mutex.Lock()
		turn++
		changed.Broadcast()
		mutex.Unlock()
	}
	for i := int64(me); i < 2*turns; i += 2 {
		for atomic.LoadInt64(&flag) != i {
		}
		apart_by_atomic(me, updates)
		atomic.AddInt64(&flag, 1)
	}
	if me == 1 {
		first.Wait()
	}
	apart_by_wait_group(me, updates)
	if me == 0 {
		first.Done()
	}
	ready.Done()
	ready.Wait()
	for i := 0; i < 10*updates; i++ {
		atomic.AddInt64(&statistic, 1)
		together_with_atomic(me, 1)
	}
	all.Done()
}

func main() {
	runtime.GOMAXPROCS(4)
	channels[0] <- true
	first.Add(1)
	ready.Add(2)
	all.Add(2)
	go work(0)
	go work(1)
	all.Wait()
}
