package fact

import "strconv"

// manyFields is the most fields whose TTLs are read.
const manyFields = 1000

// Lifetime is how long the key has left, in milliseconds, or NoTTL. A hash whose fields all expire has
// no TTL of its own, and lives as long as the last of them. If it has too many, that cannot be known.
func (k Reader) Lifetime() (int64, bool) {
	ttl, ok := k.TTL()
	if !ok || ttl != NoTTL || !k.Can().FieldTTLs {
		return ttl, ok
	}
	if kind, ok := k.Type(); !ok || kind != "hash" {
		return NoTTL, ok
	}
	// One field that never expires settles it, and most hashes show one at once.
	for _, count := range []int{8, manyFields} {
		longest, fields, ok := k.longestFieldTTL(count)
		if !ok {
			break
		}
		if longest == NoTTL || fields < count {
			return longest, true
		}
	}
	return 0, false
}

// longestFieldTTL looks at up to count of the hash's fields.
func (k Reader) longestFieldTTL(count int) (longest int64, fields int, ok bool) {
	name := k.Name()
	names, ok := k.Ask(Read{Args: []string{"hrandfield", name, strconv.Itoa(count)}, Weight: count, Optional: true})
	fields = len(names.Items)
	if !ok || fields == 0 {
		return 0, 0, false
	}
	args := []string{"hpttl", name, "fields", strconv.Itoa(fields)}
	for _, field := range names.Items {
		args = append(args, field.Text)
	}
	ttls, ok := k.Ask(Read{Args: args, Weight: fields, Optional: true})
	for _, ttl := range ttls.Items {
		if ttl.Int == NoTTL {
			return NoTTL, fields, true
		}
		longest = max(longest, ttl.Int)
	}
	return longest, fields, ok && len(ttls.Items) == fields
}
