// Produces events at a steady rate, and prints the rate reached and the p50, p99 and p99.9, in milliseconds,
// of the time from producing an event to Redis announcing its key's deletion.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/redis/rueidis"
	"github.com/twmb/franz-go/pkg/kgo"
)

const timedPerSecond = 1000

func main() {
	brokers, redisPort, event := os.Args[1], os.Args[2], os.Args[5]
	rate, seconds := must(strconv.Atoi(os.Args[3])), must(strconv.Atoi(os.Args[4]))
	background := context.Background()
	kafka := must(kgo.NewClient(kgo.SeedBrokers(brokers), kgo.DefaultProduceTopic("order.confirmed"),
		kgo.ProducerLinger(0), kgo.ProducerBatchCompression(kgo.Lz4Compression()), kgo.MaxBufferedRecords(rate)))
	cache := must(rueidis.NewClient(rueidis.ClientOption{InitAddress: []string{"127.0.0.1:" + redisPort}, DisableCache: true}))

	// Only the timed events' keys are cached, so only their deletions are announced.
	every, sentAt := rate/timedPerSecond, make([]atomic.Int64, seconds*timedPerSecond)
	for timed := range sentAt {
		key := "order-summaries:" + strconv.Itoa(timed*every)
		must(cache.Do(background, cache.B().Set().Key(key).Value("v").Build()).ToString())
	}
	delays := make(chan time.Duration, len(sentAt))
	go cache.Receive(background, cache.B().Subscribe().Channel("__keyevent@0__:del").Build(), func(deleted rueidis.PubSubMessage) {
		number := must(strconv.Atoi(strings.TrimPrefix(deleted.Message, "order-summaries:")))
		delays <- time.Since(time.Unix(0, sentAt[number/every].Load()))
	})
	time.Sleep(200 * time.Millisecond)

	started := time.Now()
	for number := range rate * seconds {
		if number%every == 0 {
			time.Sleep(time.Until(started.Add(time.Duration(number/every) * time.Second / timedPerSecond)))
			sentAt[number/every].Store(time.Now().UnixNano())
		}
		kafka.Produce(background, &kgo.Record{Value: fmt.Appendf(nil, event, number, number)}, nil)
	}
	reached := float64(rate*seconds) / time.Since(started).Seconds()

	var all []time.Duration
	for range sentAt {
		select {
		case delay := <-delays:
			all = append(all, delay)
		case <-time.After(30 * time.Second):
			log.Fatal("a key was not deleted")
		}
	}
	// The first second warms the connections up.
	all = all[timedPerSecond:]
	slices.Sort(all)
	at := func(perMille int) float64 { return all[len(all)*perMille/1000].Seconds() * 1000 }
	fmt.Println(reached, at(500), at(990), at(999))
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
