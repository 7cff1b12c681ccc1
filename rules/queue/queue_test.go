package queue

import "testing"

func TestQueueKeys(t *testing.T) {
	for _, test := range [][3]string{
		{"queue:mail", "list", "Sidekiq"}, {"queue:mail", "string", ""}, {"processes", "set", "Sidekiq"}, {"retry", "set", ""},
		{"celery\x06\x163", "list", "Celery"}, {"_kombu.binding.x", "set", "Celery"}, {"bull:a:1", "hash", "BullMQ"},
		{"app_database_queues:default:delayed", "zset", "Laravel"}, {"myqueues:1", "list", ""},
	} {
		if got := byName(test[0], test[1]); got != test[2] {
			t.Errorf("%q: got %q", test, got)
		}
	}
}
