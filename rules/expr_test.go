package rules

import (
	"testing"
	"time"
)

func TestExpressions(t *testing.T) {
	for where, want := range map[string]Verdict{
		`group(1) == "20270102" && group("user") == "7"`:    Selected,
		`date(group(1)) == 1798848000`:                      Selected,
		`date("02/01/2027", "02/01/2006") == 1798848000`:    Selected,
		`date("2027-01-02T01:00:00+01:00") == 1798848000`:   Selected,
		`date("20270230") < now`:                            Undecided,
		`group(3) != "x"`:                                   Undecided,
		`capture(key, ":(\\d)$") == "7"`:                    Selected,
		`capture(key, "(l)(o)", 2) == "o"`:                  Selected,
		`capture(key, "(z)") != "z"`:                        Undecided,
		`ttl > day`:                                         Undecided,
		`!(ttl > day)`:                                      Undecided,
		`ttl > day || true`:                                 Undecided,
		`persistent || ttl > day`:                           Selected,
		`!persistent && ttl > day`:                          Rejected,
		`json(value, "a.b") == "text"`:                      Selected,
		`json(value, "list.1") == "true"`:                   Selected,
		`json(value, "*") != ""`:                            Undecided,
		`int(json(value, "a.b")) != 5`:                      Undecided,
		`float(json(value, "nan")) != 5`:                    Undecided,
		`float(json(value, "list.0")) == 1.5`:               Selected,
		`int(json(value, "ns")) * 1000 < now`:               Undecided,
		`int(json(value, "ns")) / 1000000000 < now + 1`:     Selected,
		`length / (length - 3) > 1`:                         Undecided,
		`split(key, ":")[9] != "x"`:                         Undecided,
		`upper(split(key, ":")[-3]) + "!" in ["LOG!", "x"]`: Selected,
		`replace(key, "log", "x") startsWith "x:"`:          Selected,
		`key[4:8] == "2027" && key[-1:] == "7"`:             Selected,
		`key[20:22] != "ab"`:                                Undecided,
		`1.05 + 1e-05 > 1 && key != "2027-01-02 = 30d"`:     Selected,
		`size > KB`:                  Waiting,
		`size > KB && db == 1`:       Rejected,
		`(length > 2 ? db : 5) == 0`: Selected,
	} {
		r := mustPlan(t, `CLEAN.RUN PREFIX log: REGEX '(\d{8}):(?P<user>\d+)(x)?' DEL WHERE `+Quote(where)).Rules[0]
		key := &Key{Name: "log:20270102:7", Facts: Facts{
			Type: "string", TTL: NoTTL, Length: 3, ValueMax: smallValue, have: FactType | FactTTL | FactLength | FactValue,
			Value: `{"a":{"b":"text"},"list":[1.5,true],"nan":"NaN","ns":1800000000000000000}`,
		}}
		if got := new(Judge).Decide(r, key); got != want {
			t.Errorf("%s: got the verdict %d, want %d", where, got, want)
		}
	}
}

func TestDatesAreInTheTimezone(t *testing.T) {
	env := Env{Location: time.FixedZone("east", 3600)}
	request, err := Parse(Clean, []string{"MATCH", "a", "ZREMRANGEBYSCORE", "0", `date("20270102")`}, env)
	if err != nil || request.rule.words[4] != "1798844400" {
		t.Fatalf("got %v, %v", request, err)
	}
}

func TestQueueKeys(t *testing.T) {
	for _, test := range [][3]string{
		{"queue:mail", "list", "Sidekiq"}, {"queue:mail", "string", ""}, {"processes", "set", "Sidekiq"}, {"retry", "set", ""},
		{"celery\x06\x163", "list", "Celery"}, {"_kombu.binding.x", "set", "Celery"}, {"bull:a:1", "hash", "BullMQ"},
		{"app_database_queues:default:delayed", "zset", "Laravel"}, {"myqueues:1", "list", ""},
	} {
		if got := Queue(test[0], test[1]); got != test[2] {
			t.Errorf("%q: got %q", test, got)
		}
	}
}
