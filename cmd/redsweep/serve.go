package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/signal"
	"reflect"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/redsweep/redsweep/engine"
	"github.com/redsweep/redsweep/resp"
	"github.com/redsweep/redsweep/resp/metrics"
)

// stopTime is under the 30 seconds that Kubernetes allows.
const stopTime = 20 * time.Second

func serveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Take commands from Redis clients, and run scheduled and live rules",
		Long: `Take commands from Redis clients, and run scheduled and live rules. The upstream need not be up yet.

With no users in the file, clients give the upstream's password if it has one. Listening beyond
loopback needs a password. SIGHUP reads rules, protect, index and timezone again. SIGTERM and SIGINT
stop jobs between steps, answer their clients and exit.`,
		Example: `  redsweep serve --upstream redis://127.0.0.1:6379
  redis-cli -p 6390 CLEAN.DRY MATCH 'tmp:*' DEL

  redsweep serve --index 'user:*' --index 'cache:*'
  redsweep serve --rules rules.yaml --metrics 127.0.0.1:9390`,
		Args: atMost(0),
		RunE: func(cmd *cobra.Command, _ []string) error { return serve(cmd.Context(), source{flags: cmd.Flags()}) },
	}
	cmd.Flags().String("listen", "", "the `address` for clients: host:port or unix:///path (default "+defaultListen+")")
	cmd.Flags().String("rules", "", rulesUsage)
	cmd.Flags().StringArray("index", nil, "keep the names under a `prefix*` in memory, so that sweeps within it need no scan; repeatable")
	cmd.Flags().String("metrics", "", "the `address` for /metrics, /healthz and /readyz (default none)")
	return cmd
}

const rulesUsage = "a `file` of named rules: redsweep's, redis-enforce-expire's or scp-cleanRedis's"

func serve(ctx context.Context, from source) error {
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	log := slog.New(slog.NewTextHandler(os.Stderr, nil))
	slog.SetDefault(log) // sweeps and sharded sets log through it
	c, err := from.loadForOneServer()
	if err != nil {
		return err
	}
	secure, err := c.listenTLS()
	if err != nil {
		return err
	}
	meter := metrics.New()
	s, err := c.newSidecar(c.server, c.rules, func(setup *engine.Config) {
		setup.Log, setup.Observer = log, meter
		if len(c.files) > 0 {
			setup.Load = func() (engine.Ruleset, error) { return reload(from, c, log) }
		}
	})
	if err != nil {
		return err
	}
	defer s.close()
	if c.Metrics != "" {
		listener, err := net.Listen("tcp", c.Metrics)
		if err != nil {
			return fmt.Errorf("metrics: %w", err)
		}
		s.table.Observe = meter.Command
		web := &http.Server{Handler: meter.Handler(s.engine, s.up), ReadTimeout: 10 * time.Second, WriteTimeout: 30 * time.Second}
		go func() { _ = web.Serve(listener) }() // ends with Close
		defer web.Close()
		log.Info("serving metrics", "address", listener.Addr())
	}
	server, err := resp.Listen(c.Listen, s.table, resp.Options{TLS: secure, MaxClients: c.MaxClients})
	if err != nil {
		return err
	}
	log.Info("listening", "address", server.Addr(), "tls", secure != nil, "upstream", s.up, "rules", len(c.rules), "version", s.table.Version)
	s.engine.Serve()
	go func() {
		err := s.up.Ping(ctx)
		if err != nil && ctx.Err() == nil {
			log.Warn("the upstream does not answer; commands fail until it does", "error", err)
		}
	}()

	for ctx.Err() == nil {
		select {
		case <-hangups:
			_ = s.engine.Reload() // logs its outcome
		case <-ctx.Done():
		}
	}
	log.Info("stopping")
	limit, cancel := context.WithTimeout(context.Background(), stopTime)
	defer cancel()
	if err := errors.Join(s.engine.Close(limit), server.Shutdown(limit)); err != nil {
		log.Error("stopped with work under way", "error", err)
		return exitFailed
	}
	return nil
}

// reload refuses rules that have come to mean another server than the one we started with.
func reload(from source, started *config, log *slog.Logger) (engine.Ruleset, error) {
	c, err := from.loadForOneServer()
	if err != nil {
		return engine.Ruleset{}, err
	}
	if hideLogin(c.url(c.server)) != hideLogin(started.url(started.server)) {
		return engine.Ruleset{}, errors.New("the file names another upstream; that takes a restart")
	}
	fixed := c.Settings
	fixed.Timezone, fixed.Index, fixed.IndexMemory = started.Timezone, started.Index, started.IndexMemory
	if !reflect.DeepEqual(fixed, started.Settings) {
		log.Warn("only rules, protect, index and timezone are reloaded; the other changes, users included, take a restart")
	}
	return c.ruleset(c.rules), nil
}
