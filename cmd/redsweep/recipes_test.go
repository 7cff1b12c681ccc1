package main

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
)

// recipe is a section of docs/recipes.md, with a server to try it on.
type recipe struct {
	shell
	db     client
	blocks []string
}

var recipeTests = map[string]func(recipe){
	"BullMQ":                       recipe.bullMQ,
	"Celery":                       recipe.celery,
	"Sidekiq":                      recipe.sidekiq,
	"Tag sets and session indexes": recipe.tagSets,
	"Sessions, feeds and streams":  recipe.retention,
	"Erasing one user":             recipe.erasure,
	"Cache invalidation":           recipe.invalidation,
}

func TestRecipesDoWhatTheirPageSays(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile("../../docs/recipes.md")
	if err != nil {
		t.Fatal(err)
	}
	sections := strings.Split(string(page), "\n## ")[1:]
	equal(t, "recipes", len(sections), len(recipeTests))
	for _, section := range sections {
		title, _, _ := strings.Cut(section, "\n")
		t.Run(title, func(t *testing.T) {
			test, ok := recipeTests[title]
			if !ok {
				t.Fatal("this recipe has no test")
			}
			sh, server := setUp(t)
			r := recipe{shell: sh, db: client{t, server.Client}}
			for _, block := range regexp.MustCompile("(?s)```\\w*\n(.*?)```").FindAllStringSubmatch(section, -1) {
				r.blocks = append(r.blocks, block[1])
			}
			test(r)
		})
	}
}

// bash runs every line, and exits with the status of the last that failed.
func (r recipe) bash(script string) *process {
	script = "PATH=$PATH:$SYSTEM_PATH; trap 'status=$?' ERR\n" + script + "exit $(( $? ? $? : status ))"
	return r.with("SYSTEM_PATH="+os.Getenv("PATH")).spawn("bash", "-c", script)
}

// given sends a command for each line.
func (r recipe) given(format string, args ...any) {
	r.Helper()
	for line := range strings.Lines(strings.TrimSpace(fmt.Sprintf(format, args...))) {
		reply := r.db.send(strings.TrimSpace(line))
		if strings.HasPrefix(reply, "error: ") {
			r.Fatalf("%s: %s", line, reply)
		}
	}
}

func (r recipe) answers(command, want string) {
	r.Helper()
	equal(r.T, command, r.db.send(command), want)
}

func (r recipe) keys() []string {
	return slices.Sorted(slices.Values(r.db.Keys(bg, "*").Val()))
}

func daysAgo(n int) time.Time { return time.Now().UTC().AddDate(0, 0, -n) }

func (r recipe) bullMQ() {
	job := func(id string, days int, fields string) {
		r.given(`HSET bull:%[1]s name send data {} timestamp %[2]d %[3]s
			RPUSH bull:%[1]s:logs started`, id, daysAgo(days).UnixMilli(), fields)
	}
	finished := func(queue, state, id string, days int, fields string) {
		at := daysAgo(days).UnixMilli()
		outcome := map[string]string{"completed": "returnvalue null", "failed": "failedReason no"}[state]
		job(queue+":"+id, days, fmt.Sprintf("finishedOn %d %s %s", at, outcome, fields))
		r.given("ZADD bull:%s:%s %d %s", queue, state, at, id)
	}
	for _, id := range []string{"waiting", "running", "later", "parent"} {
		job("mail:"+id, 9, "")
	}
	finished("mail", "completed", "1", 6, "")
	finished("mail", "failed", "2", 6, "")
	finished("mail", "failed", "3", 8, "parentKey bull:mail:parent")
	finished("mail2", "completed", "1", 8, "")
	r.given(`LPUSH bull:mail:wait waiting
		LPUSH bull:mail:active running
		SET bull:mail:running:lock token
		ZADD bull:mail:delayed 1 later
		ZADD bull:mail:waiting-children 1 parent
		SADD bull:mail:parent:dependencies bull:mail:3
		HSET bull:mail:parent:processed bull:mail:6 null
		HSET bull:mail:meta opts.maxLenEvents 10000
		SET bull:mail:id 7
		XADD bull:mail:events 1-0 event completed jobId 4
		HSET bull:mail:metrics:failed count 3
		SET bull:mail:de:logs 1
		ZADD bull:mail:repeat 1 nightly:logs
		HSET bull:mail:repeat:nightly:logs name send every 1000`)
	kept := r.keys()
	finished("mail", "completed", "4", 8, "")
	finished("mail", "failed", "5", 8, "")
	finished("mail", "completed", "6", 8, "parentKey bull:mail:parent")
	finished("mail", "completed", "repeat:nightly:logs:1700000000000", 8, "")
	r.given(`HSET bull:mail:4:processed bull:mail:7 null
		HSET bull:mail:4:failed bull:mail:8 no
		SADD bull:mail:5:dependencies bull:mail:9
		ZADD bull:mail:5:unsuccessful 1 bull:mail:10`)

	r.bash(r.blocks[0]).ends(exitDone)
	holds(r.T, r.db.Client, kept...)
	r.answers("ZRANGE bull:mail:completed 0 -1", "[1]")
	r.answers("ZRANGE bull:mail:failed 0 -1", "[3 2]")
}

func (r recipe) celery() {
	const (
		result = `SET celery-task-meta-%s '{"status": "%s", "result": null, "traceback": null, "children": [], "date_done": %s}' %s`
		naive  = `"2006-01-02T15:04:05.000000"`
		zoned  = `"2006-01-02T15:04:05.000000-07:00"`
	)
	r.given(result, "recent", "SUCCESS", daysAgo(6).Format(naive), "")
	r.given(result, "expiring", "SUCCESS", daysAgo(8).Format(naive), "EX 1000")
	r.given(result, "started", "STARTED", "null", "")
	r.given(`SET celery-task-meta-pickled "\x80\x04\x95"
		SET celery-taskset-meta-1 '{"result": []}'
		LPUSH celery message`)
	kept := r.keys()
	r.given(result, "old", "SUCCESS", daysAgo(8).Format(naive), "")
	r.given(result, "failed", "FAILURE", daysAgo(8).Format(zoned), "")

	r.bash(r.blocks[0]).ends(exitDone, "unknown 2 ")
	holds(r.T, r.db.Client, kept...)
}

func (r recipe) sidekiq() {
	const (
		spam        = `{"class":"SpamJob","args":[],"jid":"1"}`
		wrappedSpam = `{"class":"Sidekiq::ActiveJob::Wrapper","wrapped":"SpamJob","args":[{}],"jid":"2"}`
		mail        = `{"class":"MailJob","args":["SpamJob"],"jid":"3"}`
		wrappedMail = `{"class":"Sidekiq::ActiveJob::Wrapper","wrapped":"MailJob","args":[{}],"jid":"4"}`
	)
	r.given("ZADD dead %d.25 '%s' %d.5 '%s'", daysAgo(31).Unix(), mail, daysAgo(29).Unix(), spam)
	r.given(`LPUSH queue:default '%[1]s' '%[2]s' '%[3]s' '%[4]s'
		ZADD retry 1 '%[1]s' 2 '%[2]s' 3 '%[3]s' 4 '%[4]s'
		ZADD schedule 1 '%[1]s' 2 '%[2]s' 3 '%[3]s' 4 '%[4]s'
		LPUSH queue:low '%[1]s'`, spam, mail, wrappedSpam, wrappedMail)

	r.bash(r.blocks[0]).ends(exitDone)
	r.answers("ZRANGE dead 0 -1", "["+spam+"]")
	r.answers("LRANGE queue:low 0 -1", "["+spam+"]")
	for _, read := range []string{"LRANGE queue:default", "ZREVRANGE retry", "ZREVRANGE schedule"} {
		r.answers(read+" 0 -1", "["+wrappedMail+" "+mail+"]")
	}
}

func (r recipe) tagSets() {
	const (
		laravel = "shop_database_shop_cache_"
		hash    = "0beec7b5ea3f0fdbc95d0dd47f3c5bc275da8a33"
		index   = "spring:session:index:org.springframework.session.FindByIndexNameSessionRepository.PRINCIPAL_NAME_INDEX_NAME:"
		live    = "11111111-aaaa-4bbb-8ccc-000000000001"
		dead    = "11111111-aaaa-4bbb-8ccc-000000000002"
		java    = "\xac\xed\x00\x05t\x00$"
	)
	r.given(`SET app:live v EX 1000
		SADD "app:\x00tags\x00news" app:live app:dead
		SADD "app:\x01tags\x01news" app:live app:dead
		SADD app:other app:live app:dead`)
	r.given(`SET %[1]s%[2]s:live v
		ZADD %[1]stag:news:entries -1 %[2]s:live -1 %[2]s:forgotten 1700000000 %[2]s:expired`, laravel, hash)
	r.given("HSET spring:session:sessions:%s creationTime 1", live)
	r.db.SAdd(bg, index+"ann", java+live, java+dead, `"`+dead+`"`)
	kept := r.keys()
	r.given(`SADD "app:\x01tags\x01old" app:dead
		ZADD %stag:old:entries -1 %s:forgotten`, laravel, hash)
	r.db.SAdd(bg, index+"bob", java+dead)
	all := r.keys()
	pruned := func() {
		r.answers(`SMEMBERS "app:\x00tags\x00news"`, "[app:live]")
		r.answers(`SMEMBERS "app:\x01tags\x01news"`, "[app:live]")
		r.answers("SCARD app:other", "2")
		r.answers("ZRANGE "+laravel+"tag:news:entries 0 -1", "["+hash+":live]")
		r.answers("SORT "+index+"ann ALPHA", `["`+dead+`" `+java+live+"]")
	}

	r.bash(r.blocks[0]).ends(exitPartial, "FORCE ORPHANS")
	pruned()
	holds(r.T, r.db.Client, all...)
	r.bash(strings.ReplaceAll(r.blocks[0], "BACKUP", "BACKUP FORCE ORPHANS")).ends(exitDone)
	pruned()
	holds(r.T, r.db.Client, kept...)
}

func (r recipe) retention() {
	r.given(`SET sess:endless '{"cookie":{}}'
		SET sess:remembered '{"cookie":{}}' EX 7776000
		XADD events:a %d-0 n 1
		XADD events:a %d-0 n 2
		XADD events:b 1700000000000-0 n 1
		XADD events:b 1700000000001-0 n 2
		XADD events:b 1700000000002-0 n 3
		XGROUP CREATE events:b mailer 1700000000000-0
		XREADGROUP GROUP mailer one COUNT 1 STREAMS events:b >`, daysAgo(8).UnixMilli(), daysAgo(6).UnixMilli())
	for i := range 1002 {
		r.given("LPUSH feed:list %[1]d\nZADD feed:scored %[1]d %[1]d", i)
	}
	r.write("rules.yaml", "%s", r.blocks[0])

	r.run("run rules.yaml", exitDone)
	days := r.db.TTL(bg, "sess:endless").Val().Hours() / 24
	equal(r.T, "the new TTL is 30 to 31 days", days > 29.99 && days <= 31, true)
	expiresIn(r.T, r.db.Client, "sess:remembered", 90*24*time.Hour)
	r.answers("LRANGE feed:list 999 -1", "[2]")
	r.answers("ZREVRANGE feed:scored 999 -1", "[2]")
	r.answers("XLEN events:a", "1")
	r.answers("XRANGE events:b - +", "[[1700000000001-0 [n 2]] [1700000000002-0 [n 3]]]")

	r.serve("--rules rules.yaml")
	r.given("LPUSH feed:list newest")
	r.db.await("LRANGE feed:list 999 -1", "[3]")
}

func (r recipe) erasure() {
	r.given(`MSET user:420 v user:420:cart v user:7:old v sess:guest '{"cookie":{}}'
		SET sess:other '{"cookie":{},"passport":{"user":420}}'
		SADD group:a 42 420
		ZADD board:a 1 42 2 420
		XADD audit:a 1-0 user 42
		XADD audit:a 2-0 user 420
		XADD audit:a 3-0 event boot`)
	kept := r.keys()
	r.given(`MSET user:42 v user:42:cart v user:42:old v sess:broken 42|x
		SET sess:number '{"cookie":{},"passport":{"user":42}}'
		SET sess:text '{"cookie":{},"passport":{"user":"42"}}'
		SADD group:old 42
		XADD audit:unread 1-0 user 42
		XGROUP CREATE audit:unread mailer 0`)
	r.run("exec CLEAN.RUN MATCH *:old DEL BACKUP ID earlier", exitDone, "changed 3")
	r.write("rules.yaml", "%s", r.blocks[0])

	r.bash(r.blocks[1]).ends(exitPartial, "skipped 1 ")
	r.given("DEL audit:unread")
	r.bash(r.blocks[1]).ends(exitPartial, "unknown 1 ")
	r.given("DEL sess:broken")
	r.bash(r.blocks[1]).ends(exitDone)
	r.run("exec CLEAN.UNDO earlier", exitDone, "changed 1")
	holds(r.T, r.db.Client, kept...)
	r.answers("SMEMBERS group:a", "[420]")
	r.answers("ZRANGE board:a 0 -1", "[420]")
	r.answers("XRANGE audit:a - +", "[[2-0 [user 420]] [3-0 [event boot]]]")
}

func (r recipe) invalidation() {
	r.given("MSET cache:product:42:page v cache:product:420:page v product:42:stock v")
	_, addr := r.serve(strings.TrimPrefix(strings.TrimSpace(r.blocks[0]), "redsweep serve "))
	app := connect(r.T, redis.Options{Addr: addr})
	app.await("CLEAN.INDEX", "state:ready")
	r.given("SET cache:product:42:price v")

	app.expect(strings.TrimSpace(r.blocks[1]), "state:done", "source:index")
	holds(r.T, r.db.Client, "cache:product:420:page", "product:42:stock")
}
