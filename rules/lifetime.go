package rules

// lifetime is how long the key has left, in milliseconds, or NoTTL. A hash whose fields
// all expire has no TTL of its own, and lives as long as the last of them.
func (j *Judge) lifetime() (int64, bool) {
	k := j.key
	ttl, ok := j.ttl()
	if !ok || ttl != NoTTL || !j.Can.FieldTTLs {
		return ttl, ok
	}
	if !j.need(FactType) || k.Type != "hash" {
		return NoTTL, k.Want == 0
	}
	// One field that never expires settles it, and most hashes show one at once.
	for _, count := range []int{8, Step} {
		longest, fields, ok := j.longestFieldTTL(count)
		if !ok {
			break
		}
		if longest == NoTTL || fields < count {
			return longest, true
		}
	}
	return 0, k.Want == 0 && j.there(false)
}

// longestFieldTTL looks at up to count of the hash's fields.
func (j *Judge) longestFieldTTL(count int) (longest int64, fields int, ok bool) {
	name := j.key.Name
	names, ok := j.ask(Read{Args: []string{"hrandfield", name, itoa(int64(count))}, Weight: count, Optional: true})
	fields = len(names.Items)
	if !ok || fields == 0 {
		return 0, 0, false
	}
	args := []string{"hpttl", name, "fields", itoa(int64(fields))}
	for _, field := range names.Items {
		args = append(args, field.Text)
	}
	ttls, ok := j.ask(Read{Args: args, Weight: fields, Optional: true})
	for _, ttl := range ttls.Items {
		if ttl.Int == NoTTL {
			return NoTTL, fields, true
		}
		longest = max(longest, ttl.Int)
	}
	return longest, fields, ok && len(ttls.Items) == fields
}
