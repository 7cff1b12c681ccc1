package shape

const (
	leakKeys  = 50 // fewer may well be settings
	leakShare = 10 // a leak is at least one part in this many, of the memory or the keys
)

// Leak returns the group that most clearly grows for want of a TTL, if any does. The total is that of all keys.
func Leak(groups []Group, total Group) (leak Group, found bool) {
	for _, g := range groups {
		if g.Rest || g.QueueKeys > 0 || g.NoTTL < leakKeys+g.KeysMargin() {
			continue
		}
		muchMemory := g.NoTTLBytes > 0 && g.NoTTLBytes*leakShare >= total.Bytes
		manyKeys := g.NoTTL*leakShare >= total.Keys
		worse := g.NoTTLBytes > leak.NoTTLBytes || g.NoTTLBytes == leak.NoTTLBytes && g.NoTTL > leak.NoTTL
		if (muchMemory || manyKeys) && worse {
			leak, found = g, true
		}
	}
	return leak, found
}
