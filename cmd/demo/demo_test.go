package main

import (
	"bufio"
	"context"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"
)

func TestTour(t *testing.T) {
	var out strings.Builder
	if err := run(t.Context(), &out, false); err != nil {
		t.Fatal(err, "\n", &out)
	}
	before, after, _ := strings.Cut(strings.Join(strings.Fields(out.String()), " "), "The keys after:")
	for _, want := range []string{"session:1 no TTL", "cache:prices TTL 365d", "dry 1", "changed 2", "missing_ttl 2, clamped_ttl 1"} {
		if !strings.Contains(before, want) {
			t.Errorf("no %q in\n%s", want, &out)
		}
	}
	want := ` cache:home TTL 5m <html> cache:prices TTL 30d [9, 19] config:theme no TTL dark feed:7 TTL 1d (a list) session:2 TTL 1d {"user": "admin"} To try`
	if !strings.HasPrefix(after, want) {
		t.Errorf("the keys after are\n%s\nwant\n%s", after, want)
	}
}

func TestStayAnswersTheLinesThatItSuggests(t *testing.T) {
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	r, w := io.Pipe()
	ended := make(chan error)
	go func() {
		err := run(ctx, w, true)
		_ = w.Close()
		ended <- err
	}()
	var tried []string
	for lines := bufio.NewScanner(r); lines.Scan(); {
		rest, ok := strings.CutPrefix(lines.Text(), "  redis-cli -p ")
		port, line, _ := strings.Cut(rest, " ")
		if line == "--scan" {
			stop()
		} else if ok {
			client := redis.NewClient(&redis.Options{Addr: "127.0.0.1:" + port, Protocol: 2})
			if _, err := send(ctx, client, line); err != nil {
				t.Errorf("%s: %v", line, err)
			}
			_ = client.Close()
			tried = append(tried, line)
		}
	}
	if err := <-ended; err != nil || !slices.Equal(tried, suggestions) {
		t.Errorf("tried %q, and ended with %v", tried, err)
	}
}
