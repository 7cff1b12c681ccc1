package main

import (
	"bytes"
	"cmp"
	"fmt"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redsweep/redsweep/engine/redistest"
)

const (
	followName   = "floor, following"
	writersAlone = "the writes alone"
	livePrefix   = "app:new:"
)

// withWrites is compliant, less the keys that a contender has added.
var withWrites = dataset{name: compliant.name, fill: compliant.fill, mend: func(r *rig) {
	floorPass(r.nodes[0].Addr, livePrefix+"*", unlink, true)
}}

func liveCases(s settings) []benchCase {
	requests := ceilDiv(s.keys/2, clients) * clients
	saturate := func(name, about string, options ...string) benchCase {
		write := func(t *trial) {
			load{requests, 1, 1e9}.send(t, t.addrs[0], append([]string{"SET", livePrefix + "__rand_int__", value}, options...))
		}
		return benchCase{
			name: name, about: "50 clients that saturate the server beside a live rule; " + about, data: withWrites, operations: requests, standalone: true,
			contenders: []contender{
				{name: ours, run: func(t *trial) {
					t.serveLive()
					write(t)
					redistest.Eventually(t.scope, "every key has a TTL", t.everyKeyExpires)
				}},
				{name: followName, run: func(t *trial) { defer followFloor(t.addrs[0], "app:")(); write(t) }},
			},
			targets: []target{speedOver(followName, 0.9)},
		}
	}
	// Ten million keys get the whole minute.
	lasting := time.Duration(s.keys) * time.Minute / 10e6
	trickle := func(t *trial) { t.serverTimed(func() { t.writeAt(1000, lasting); time.Sleep(5 * time.Second) }) }
	peer := s.enforceExpire("app:")
	if run := peer.run; run != nil {
		peer.run = func(t *trial) { t.serverTimed(func() { run(t) }) }
	}
	added := target{"of the peer's server time is added", false, 0.05, func(r results) float64 {
		return (r[ours].seconds - r[writersAlone].seconds) / r[peerName].seconds
	}}
	return []benchCase{
		{name: "live-lag", about: "the time until a live rule has set a TTL, at 20,000 writes a second", data: withWrites, standalone: true,
			contenders: []contender{liveLag}, targets: []target{p99WithinMillis(3000), noScan}},
		{name: "live-cost", about: fmt.Sprintf("the server's time for %v of 1,000 writes a second, and for one run of the peer", lasting), data: withWrites, standalone: true,
			contenders: []contender{
				{name: ours, run: func(t *trial) { t.serveLive(); trickle(t); allExpireNow(t.rig) }},
				{name: writersAlone, run: trickle}, peer,
			},
			targets: []target{added, noScan}},
		saturate("live-saturated", "no key has a TTL"),
		saturate("live-saturated-ttl", "each key has one", "EX", "3600"),
	}
}

func (r *rig) everyKeyExpires() bool {
	keys, expiring := r.census()
	return keys == expiring
}

func allExpireNow(r *rig) { expect("every key has a TTL", r.everyKeyExpires(), true) }

func (t *trial) serveLive() {
	rule := fmt.Sprintf("rules: [{name: r, prefix: 'app:', action: ENFORCE.TTL DEFAULT %s MAX %s, live: true}]", defaultTTL, maxTTL)
	await(t.serve("--rules", t.rulesFile(rule)), "CLEAN.RULES", "state following")
	t.ignoreScans()
}

// serverTimed counts the server's processor time in place of the wall's.
func (t *trial) serverTimed(work func()) {
	used := func() float64 {
		return got(strconv.ParseFloat(t.nodes[0].Info("used_cpu_sys"), 64)) + got(strconv.ParseFloat(t.nodes[0].Info("used_cpu_user"), 64))
	}
	before := used()
	work()
	t.laps = []float64{used() - before}
}

// writeAt sets new keys with no TTL, those of each millisecond in one pipeline, and returns when it wrote each.
func (t *trial) writeAt(perSecond int, lasting time.Duration) (written []time.Time) {
	start := time.Now()
	for tick := range int(lasting / time.Millisecond) {
		time.Sleep(time.Until(start.Add(time.Duration(tick) * time.Millisecond)))
		got(t.client.Pipelined(ctx, func(p redis.Pipeliner) error {
			for range perSecond / 1000 {
				p.Set(ctx, fmt.Sprint(livePrefix, len(written)), value, 0)
				written = append(written, time.Now())
			}
			return nil
		}))
	}
	return written
}

// liveLag works out when each TTL was set from how much of it is left.
var liveLag = contender{name: ours, run: func(t *trial) {
	t.serveLive()
	written := t.writeAt(20_000, 15*time.Second)
	redistest.Eventually(t.scope, "every key has a TTL", t.everyKeyExpires)
	whole := got(time.ParseDuration(defaultTTL))
	for i := 0; i < len(written); i += 37 {
		left := got(t.client.PTTL(ctx, fmt.Sprint(livePrefix, i)).Result())
		t.laps = append(t.laps, (time.Since(written[i]) - (whole - left)).Seconds())
	}
}}

// followFloor is the least work that following can give a server: it hears each name, and reads its TTL on a second connection.
func followFloor(addr, prefix string) (stop func()) {
	const page = 300
	ear, reads := dial(addr), dial(addr)
	got(ear.Write(encode("CLIENT", "ID")))
	got(ear.Write(encode("CLIENT", "TRACKING", "ON", "BCAST", "PREFIX", prefix, "REDIRECT", strconv.Itoa(ear.count()))))
	got(ear.Write(encode("SUBSCRIBE", "__redis__:invalidate")))
	const headingLines = 5 // the array, and two bulk strings
	ear.skip(1 + headingLines + 1)
	head, _, _ := bytes.Cut(encode("PTTL", "key"), []byte("$3\r\nkey"))
	ended := make(chan error)
	go func() {
		ended <- within(func(*scope) {
			var commands []byte
			for names := 0; ; {
				if ear.in.Buffered() == 0 {
					time.Sleep(5 * time.Millisecond)
				}
				ear.skip(headingLines)
				for range ear.count() {
					commands = ear.appendBulk(append(commands, head...))
					names++
				}
				if names >= page {
					got(reads.Write(commands))
					reads.skip(names)
					commands, names = commands[:0], 0
				}
			}
		})
	}()
	return func() {
		select {
		case err := <-ended:
			must(err)
		default:
			must(cmp.Or(ear.Close(), reads.Close()))
			<-ended
		}
	}
}
