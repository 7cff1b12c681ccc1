package main

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"
	"github.com/redsweep/redsweep/rules/text"
)

var steps = []struct{ title, line string }{
	{"A dry run counts, and writes nothing.",
		`CLEAN.DRY MATCH 'session:*' WHERE 'json(value, "user") == "guest"' DEL`},
	{"The real run deletes those keys.",
		`CLEAN.RUN MATCH 'session:*' WHERE 'json(value, "user") == "guest"' DEL`},
	{"Every key but the settings gets a TTL, and none keeps more than 30 days.",
		`ENFORCE.TTL MATCH '*' EXCEPT 'config:*' DEFAULT 1d MAX 30d`},
}

var suggestions = []string{
	`CLEAN.HELP`,
	`CLEAN.DRY MATCH 'cache:*' DEL`,
	`CLEAN.RUN MATCH 'feed:*' LTRIM 0 1`,
	`ENFORCE.TTL PREFIX session: DEFAULT 1h JITTER 10m`,
	`CLEAN.JOBS`,
}

func fill(store *miniredis.Miniredis) error {
	store.FlushAll()
	for _, key := range []struct {
		name, value string
		ttl         time.Duration
	}{
		{"cache:home", "<html>", 5 * time.Minute},
		{"cache:prices", "[9, 19]", 365 * 24 * time.Hour},
		{"config:theme", "dark", 0},
		{"session:1", `{"user": "guest"}`, 0},
		{"session:2", `{"user": "admin"}`, 0},
		{"session:3", `{"user": "guest"}`, 0},
	} {
		if err := store.Set(key.name, key.value); err != nil {
			return err
		}
		if key.ttl > 0 {
			store.SetTTL(key.name, key.ttl)
		}
	}
	_, err := store.Push("feed:7", "post:4", "post:3", "post:2", "post:1")
	return err
}

func tour(ctx context.Context, w io.Writer, store *miniredis.Miniredis, sidecar string) error {
	if err := fill(store); err != nil {
		return err
	}
	client := redis.NewClient(&redis.Options{Addr: sidecar, Protocol: 2})
	defer client.Close()
	printKeys(w, "before", store)
	for _, step := range steps {
		fmt.Fprintf(w, "\n%s\n\n  > %s\n", step.title, step.line)
		reply, err := send(ctx, client, step.line)
		if err != nil {
			return err
		}
		var shown []string
		for pair := range slices.Chunk(reply, 2) {
			name, value := fmt.Sprint(pair[0]), fmt.Sprint(pair[1])
			if !slices.Contains([]string{"job", "command", "progress", "elapsed_ms"}, name) && value != "0" && value != "[]" {
				shown = append(shown, name+" "+value)
			}
		}
		fmt.Fprintf(w, "  %s\n", strings.Join(shown, ", "))
	}
	printKeys(w, "after", store)
	return nil
}

func send(ctx context.Context, client *redis.Client, line string) ([]any, error) {
	words, err := text.Split(line)
	if err != nil {
		return nil, err
	}
	var args []any
	for _, word := range words {
		args = append(args, word)
	}
	return client.Do(ctx, args...).Slice()
}

func printKeys(w io.Writer, when string, store *miniredis.Miniredis) {
	fmt.Fprintf(w, "\nThe keys %s:\n\n", when)
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	for _, key := range store.Keys() {
		ttl := "no TTL"
		if left := store.TTL(key); left > 0 {
			ttl = "TTL " + text.FormatDuration(left)
		}
		value, err := store.Get(key)
		if err != nil {
			value = "(a " + store.Type(key) + ")"
		}
		fmt.Fprintf(table, "  %s\t%s\t%s\n", key, ttl, value)
	}
	_ = table.Flush()
}
