// The least that an audit can do: SCAN, and a pipelined PTTL for each key. With a second argument, SCAN alone.
package main

import (
	"context"
	"log"
	"os"

	"github.com/redis/rueidis"
)

func main() {
	cache, err := rueidis.NewClient(rueidis.ClientOption{InitAddress: []string{"127.0.0.1:" + os.Args[1]}, DisableCache: true})
	for cursor := uint64(0); err == nil; {
		scan := cache.B().Scan().Cursor(cursor)
		if len(os.Args) > 2 {
			scan.Match(os.Args[2])
		}
		var page rueidis.ScanEntry
		if page, err = cache.Do(context.Background(), scan.Count(1000).Build()).AsScanEntry(); err != nil {
			break
		}
		if len(os.Args) == 2 {
			var questions rueidis.Commands
			for _, key := range page.Elements {
				questions = append(questions, cache.B().Pttl().Key(key).Build())
			}
			cache.DoMulti(context.Background(), questions...)
		}
		if cursor = page.Cursor; cursor == 0 {
			return
		}
	}
	log.Fatal(err)
}
