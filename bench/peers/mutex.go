// etcd's own mutex, as a native client with one shared lease. It speaks the protocol of worker.ts.
package main

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"os"
	"sort"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"go.etcd.io/etcd/clientv3"
	"go.etcd.io/etcd/clientv3/concurrency"
)

type job struct {
	Name                string
	Workers, Ms, WorkMs int
	NewNames            bool
}

var cycles int64

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func milliseconds(n int) time.Duration { return time.Duration(n) * time.Millisecond }

func run(session *concurrency.Session, job job) map[string]interface{} {
	var latencies []float64
	enteredAt := []float64{}
	var results sync.Mutex
	var workers sync.WaitGroup
	start := time.Now()
	for worker := 0; worker < job.Workers; worker++ {
		mutex := concurrency.NewMutex(session, fmt.Sprintf("go/%s-%d", job.Name, worker))
		workers.Add(1)
		go func() {
			defer workers.Done()
			for time.Since(start) < milliseconds(job.Ms) {
				began := time.Now()
				if job.NewNames {
					mutex = concurrency.NewMutex(session, fmt.Sprintf("go/%s-%d", job.Name, atomic.AddInt64(&cycles, 1)))
				}
				check(mutex.Lock(context.Background()))
				entered := time.Now()
				time.Sleep(milliseconds(job.WorkMs))
				check(mutex.Unlock(context.Background()))
				results.Lock()
				latencies = append(latencies, time.Since(began).Seconds()*1000)
				if job.WorkMs > 0 {
					enteredAt = append(enteredAt, float64(entered.UnixMicro())/1000)
				}
				results.Unlock()
			}
		}()
	}
	workers.Wait()
	seconds := time.Since(start).Seconds()
	sort.Float64s(latencies)
	return map[string]interface{}{
		"perSecond": float64(len(latencies)) / seconds,
		"p50Ms":     latencies[len(latencies)/2],
		"p99Ms":     latencies[len(latencies)*99/100],
		"enteredAt": enteredAt,
	}
}

func main() {
	client, err := clientv3.New(clientv3.Config{Endpoints: strings.Split(os.Args[1], ",")})
	check(err)
	session, err := concurrency.NewSession(client, concurrency.WithTTL(10))
	check(err)
	jobs, replies := json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout)
	for next := (job{}); jobs.Decode(&next) == nil; next = (job{}) {
		check(replies.Encode(run(session, next)))
	}
}
