// Httpservice is one replica of a service that works on each order under its
// lock. On SIGTERM or Ctrl-C it finishes its requests, so it leaves no lock behind.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/redlock/redlock"
)

func main() {
	addr := flag.String("listen", "127.0.0.1:8080", "the address to serve on")
	flag.Parse()
	if err := run(*addr); err != nil {
		log.Fatal(err)
	}
}

func run(addr string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	locker, err := redlock.Dial(ctx, strings.Split(os.Getenv("REDLOCK_NODES"), ","), redlock.Config{Prefix: "shop:"})
	if err != nil {
		return err
	}
	defer locker.Close() // last, since it would end the leases of requests still running

	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return err
	}
	fmt.Println("listening on", listener.Addr())
	return serve(ctx, listener, locker)
}

func serve(ctx context.Context, listener net.Listener, locker *redlock.Locker) error {
	mux := http.NewServeMux()
	mux.HandleFunc("POST /orders/{id}/ship", func(w http.ResponseWriter, r *http.Request) { ship(w, r, locker) })
	server := &http.Server{Handler: mux, ReadHeaderTimeout: 5 * time.Second}

	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
		return server.Shutdown(context.Background()) // the options in ship bound how long this takes
	}
}

func ship(w http.ResponseWriter, r *http.Request, locker *redlock.Locker) {
	var fence uint64
	err := locker.Do(r.Context(), redlock.Exclusive("order:"+r.PathValue("id")), func(ctx context.Context, lease *redlock.Lease) error {
		fence = lease.Fence()
		select {
		case <-time.After(500 * time.Millisecond): // the work
			return nil
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}, redlock.WithMaxWait(5*time.Second), redlock.WithMaxHold(20*time.Second))

	switch {
	case err == nil:
		fmt.Fprintln(w, "shipped under fence", fence)
	case errors.Is(err, redlock.ErrHeld):
		http.Error(w, "the order is busy", http.StatusConflict)
	case errors.Is(err, redlock.ErrInvalid):
		http.Error(w, "the order's id is too long", http.StatusBadRequest)
	default:
		log.Print(err)
		http.Error(w, "try again", http.StatusServiceUnavailable)
	}
}
