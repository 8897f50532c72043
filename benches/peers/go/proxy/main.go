// Forwards a loopback port to another, delaying each direction without limiting its bandwidth.
package main

import (
	"log"
	"net"
	"os"
	"time"
)

type chunk struct {
	bytes []byte
	due   time.Time
}

func main() {
	delay, err := time.ParseDuration(os.Args[3])
	if err != nil {
		log.Fatal(err)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:"+os.Args[1])
	for err == nil {
		var near net.Conn
		if near, err = listener.Accept(); err != nil {
			break
		}
		if far, refused := net.Dial("tcp", "127.0.0.1:"+os.Args[2]); refused == nil {
			go relay(near, far, delay)
			go relay(far, near, delay)
		} else {
			near.Close()
		}
	}
	log.Fatal(err)
}

func relay(from, to net.Conn, delay time.Duration) {
	chunks := make(chan chunk, 4096)
	go func() {
		defer to.Close()
		for next := range chunks {
			time.Sleep(time.Until(next.due))
			to.Write(next.bytes)
		}
	}()
	defer close(chunks)
	buffer := make([]byte, 1<<20)
	for {
		count, err := from.Read(buffer)
		if err != nil {
			return
		}
		chunks <- chunk{append([]byte(nil), buffer[:count]...), time.Now().Add(delay)}
	}
}
