package rules

import "strings"

// queueOf names the job framework that keeps its work under such a name, and the types it uses there.
func queueOf(name string) (framework, types string) {
	switch name {
	case "queues", "processes":
		return "Sidekiq", "set"
	case "schedule", "retry", "dead":
		return "Sidekiq", "zset"
	case "celery":
		return "Celery", "list"
	case "unacked":
		return "Celery", "hash"
	case "unacked_index":
		return "Celery", "zset"
	}
	switch {
	case strings.HasPrefix(name, "queue:"):
		return "Sidekiq", "list"
	case strings.HasPrefix(name, "celery\x06\x16"):
		return "Celery", "list"
	case strings.HasPrefix(name, "_kombu.binding."):
		return "Celery", "set"
	case strings.HasPrefix(name, "bull:"):
		return "BullMQ", ""
	}
	if at := strings.Index(name, "queues:"); at == 0 || at > 0 && (name[at-1] == '_' || name[at-1] == '-') {
		return "Laravel", "list zset"
	}
	return "", ""
}

// Queue names the job framework that a key of this name and type belongs to, or is "".
func Queue(name, kind string) string {
	framework, types := queueOf(name)
	if framework != "" && types != "" && !strings.Contains(" "+types+" ", " "+kind+" ") {
		return ""
	}
	return framework
}

// queue names the framework whose key the rule met by accident: only through a pattern that starts with a wildcard.
func (j *Judge) queue(r *Rule, k *Key) (framework string, certain bool) {
	if r.Force&ForceQueues != 0 || k.Saved != nil {
		return "", true
	}
	for _, g := range r.match {
		if g.prefix != "" && (len(r.match) == 1 || g.Match(k.Name)) {
			return "", true
		}
	}
	if framework, _ = queueOf(k.Name); framework == "" {
		return "", true
	}
	certain = j.need(FactType)
	return Queue(k.Name, k.Type), certain
}

func queueSkip(framework string) Skip {
	return Skip{ForceQueues, "a wildcard met the queue keys of " + framework + "; leave them out with EXCEPT, or include them with FORCE QUEUES"}
}
