package sweep_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/redsweep/redsweep/engine/redistest"
	"github.com/redsweep/redsweep/engine/sweep"
)

// pendingWork is what each framework writes, with ~ for the user's prefix.
var pendingWork = []string{
	"RPUSH ~queue:default j", "SADD ~queues default", "SADD ~processes p", "ZADD ~schedule 1 j", "ZADD ~retry 1 j", "ZADD ~dead 1 j",
	"RPUSH ~resque:queue:mail j", "RPUSH ~resque:failed j",
	"RPUSH ~emails j", `RPUSH "~emails\x06\x163" j`, "SADD ~_kombu.binding.emails e", "RPUSH ~celery j",
	"HSET ~unacked t j", "ZADD ~unacked_index 1 t", "ZADD ~redbeat::schedule 1 j",
	"HSET ~{shop}:mail:meta v 1", "SET ~{shop}:mail:id 7", "RPUSH ~{shop}:mail:wait 7", "HSET ~{shop}:mail:7 name j", "RPUSH ~{shop}:mail:7:logs l",
	"HSET ~{shop}:mail:repeat:abc:1700000000 name j", "XADD ~{shop}:mail:events * e added", "SET ~{shop}:mail:de:once 7",
	"SET ~{old}:sms:id 1", "ZADD ~{old}:sms:delayed 1 1", "HSET ~{old}:sms:1 data j",
	"SET ~{bq}:add:id 1", "HSET ~{bq}:add:jobs 1 j", "RPUSH ~{bq}:add:waiting 1",
	"RPUSH ~queues:default j", "ZADD ~queues:default:delayed 1 j", "HSET ~app_horizon:42 status pending",
	"RPUSH ~rq:queue:default j", "HSET ~rq:job:j data d", "ZADD ~rq:scheduled:default 1 j", "ZADD ~arq:queue 1 j", "SET ~arq:job:j d",
	"RPUSH ~asynq:{default}:pending j", "HSET ~asynq:{default}:t:j msg m",
	"RPUSH ~dramatiq:default j", "RPUSH ~work:default j", "HSET ~work:default.msgs j m", "RPUSH ~huey.redis.app j", "ZADD ~huey.schedule.app 1 j",
	"RPUSH ~{hangfire}:queue:default j", "ZADD ~{hangfire}:schedule 1 j", "RPUSH ~redisson_delay_queue:{q} j",
}

// lookAlikes hold no work.
var lookAlikes = []string{
	"SET not:dead 'only a string'", "SET queue:length 5", "RPUSH myqueues:1 a", "RPUSH feed:1 a", "HSET user:1:profile f v",
	"HSET post:1:meta f v", "RPUSH post:1:comments c", "SET app:user:id 5", "HSET app:user:5 f v", "ZADD reschedule 1 a",
}

func checkQueuesAreSpared(t *testing.T, r *rig, c redis.UniversalClient) {
	var work []string
	for _, prefix := range []string{"", "shop:", "a:b:", "app_", "prod-", "{tag}"} {
		for _, line := range pendingWork {
			work = append(work, strings.Replace(line, "~", prefix, 1))
		}
	}
	do(t, c, work...)
	do(t, c, lookAlikes...)
	redistest.Fill(t, c, "plain", 3000) // enough for writes to go out with no read before them
	others, queued := int64(3000+len(lookAlikes)), int64(len(work))

	status := r.both("ENFORCE.TTL MATCH * DEFAULT 1h")
	for _, line := range work {
		equal(t, line, c.TTL(ctx, r.words(line)[1]).Val(), -1)
	}
	counts(t, status, sweep.Counts{Matched: others + queued, Changed: others, MissingTTL: others, Skipped: queued})
	warns(t, status, "SPARE QUEUES")
	// The plain keys stay, because a table that shrinks makes SCAN repeat names.
	alike := int64(len(lookAlikes))
	counts(t, r.both("CLEAN.RUN MATCH * EXCEPT plain* DEL FORCE ALL SPARE QUEUES"), sweep.Counts{Matched: alike, Changed: alike, Protected: queued})
	equal(t, "a literal start with SPARE", r.run("CLEAN.RUN PREFIX shop: DEL SPARE QUEUES").Changed, 0)
	equal(t, "a literal start means what it says", r.run("CLEAN.DRY PREFIX shop: DEL").Changed, int64(len(pendingWork)))
	equal(t, "forced", r.both("ENFORCE.TTL MATCH * DEFAULT 1h FORCE QUEUES").Changed, queued)
	counts(t, r.both("ENFORCE.TTL MATCH * DEFAULT 1h MAX 2h"), sweep.Counts{Matched: 3000 + queued})
}

func TestQueuesAreSparedByWildcards(t *testing.T) {
	r, c := start(t)
	checkQueuesAreSpared(t, r, c)
}

func TestQueuesAreSparedOnACluster(t *testing.T) {
	t.Parallel()
	cluster := redistest.StartCluster(t, 3, 0)
	checkQueuesAreSpared(t, open(t, cluster.URL()), cluster.Client)
}

func TestACeleryQueueOnAnotherExchangeIsKnownByItsMessages(t *testing.T) {
	r, c := start(t)
	do(t, c, `RPUSH emails '{"body": "", "properties": {"delivery_tag": "1"}}'`, `RPUSH feed '{"body": ""}'`)
	r.run("CLEAN.RUN MATCH * DEL FORCE ALL")
	left(t, c, "emails")
}

func TestOnlyKeysThatChangeUnderAWildcardAreLookedAt(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	r := open(t, server.URL())
	redistest.Fill(t, server.Client, "k:", 200)
	r.run("ENFORCE.TTL PREFIX k: DEFAULT 1h")
	r.run("ENFORCE.TTL MATCH * DEFAULT 1h MAX 2h")
	equal(t, "TYPE commands", server.Calls("type"), 0)
}

func TestAReportKnowsQueuesByTheirNeighbours(t *testing.T) {
	r, c := start(t)
	do(t, c, "RPUSH emails j", "SADD _kombu.binding.emails e")
	for _, g := range r.run("CLEAN.REPORT").Groups {
		equal(t, fmt.Sprint("the queue of ", g.Pattern), g.Queue, "Celery")
	}
}

func TestGroupsMayBeExpectedOrIgnored(t *testing.T) {
	r, c := start(t)
	build(c, "stream", "s", 100)
	do(t, c, "XGROUP CREATE s abandoned 10", "XGROUP CREATE s slow 60")
	counts(t, r.both("CLEAN.RUN MATCH s XTRIM MAXLEN 5 SPARE GROUPS"), sweep.Counts{Matched: 1, Changed: 1, Elements: 10, Protected: 1})
	status := r.both("CLEAN.RUN MATCH s XTRIM MAXLEN 5 IGNOREGROUP abandoned")
	counts(t, status, sweep.Counts{Matched: 1, Changed: 1, Elements: 50, Skipped: 1})
	warns(t, status, "group slow")
}
