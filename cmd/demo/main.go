// Command demo is a tour of redsweep that needs nothing installed: an embedded
// upstream with sample data, a real sidecar, and a client that speaks RESP to it.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"os/signal"
	"syscall"

	"github.com/alicebob/miniredis/v2"

	"github.com/redsweep/redsweep/engine"
	"github.com/redsweep/redsweep/engine/upstream"
	"github.com/redsweep/redsweep/resp"
	"github.com/redsweep/redsweep/resp/command"
)

func main() {
	stay := flag.Bool("stay", false, "keep listening after the tour, until Ctrl-C")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, os.Stdout, *stay)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, w io.Writer, stay bool) (err error) {
	store, err := miniredis.Run()
	if err != nil {
		return err
	}
	defer store.Close()
	up, err := upstream.Open(upstream.Config{URL: store.Addr()})
	if err != nil {
		return err
	}
	defer up.Close()
	jobs, err := engine.New(engine.Config{Upstream: up, Log: slog.New(slog.DiscardHandler)})
	if err != nil {
		return err
	}
	table, err := command.NewTable(nil, command.CleanRows(jobs))
	if err != nil {
		return err
	}
	sidecar, err := resp.Listen("127.0.0.1:0", table, resp.Options{})
	if err != nil {
		return err
	}
	defer func() {
		err = errors.Join(err, jobs.Close(context.Background()), sidecar.Shutdown(context.Background()))
	}()

	fmt.Fprintf(w, "An embedded Redis is on %s, and redsweep is beside it on %s.\n", store.Addr(), sidecar.Addr())
	if err := tour(ctx, w, store, sidecar.Addr().String()); err != nil {
		return err
	}
	if !stay {
		fmt.Fprintln(w, "\nTo try it with redis-cli: go run ./cmd/demo --stay")
		return nil
	}
	if err := fill(store); err != nil {
		return err
	}
	_, port, _ := net.SplitHostPort(sidecar.Addr().String())
	fmt.Fprint(w, "\nThe sample data is back. Try these in another terminal; Ctrl-C ends the demo.\n\n")
	for _, line := range suggestions {
		fmt.Fprintf(w, "  redis-cli -p %s %s\n", port, line)
	}
	fmt.Fprintf(w, "  redis-cli -p %s --scan\n", store.Port())
	<-ctx.Done()
	return nil
}
