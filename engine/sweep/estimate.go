package sweep

import (
	"time"

	"github.com/redsweep/redsweep/engine/source"
	"github.com/redsweep/redsweep/rules/shape"
)

// An estimate's primaries and databases share these. The time leaves room for connecting and for grouping, in a quarter of a second.
const (
	sampleNames = 20_000
	sampleBytes = 8 << 20
	sampleTime  = 100 * time.Millisecond
	// fewNames are worth reading from any database.
	fewNames = 500
)

// sample is the keys that an estimate has drawn from one database of one primary, and that its rule selects.
type sample struct {
	source *source.Sample
	keys   []shape.Key
}

// sampleSource is nil unless the sweep is an estimate, and the database too big to read whole.
func (p *pass) sampleSource() source.Source {
	r, keyspace := p.job.ledger.reporter, p.server.info.Keyspace
	if r == nil || !r.rule.Estimate || keyspace == nil {
		return nil
	}
	var all int64
	for db, size := range keyspace {
		if r.rule.DBs.Has(db) {
			all += size.Keys
		}
	}
	keys := keyspace[p.db].Keys
	// Primaries work at the same time, and the databases of each one after another.
	ofTime := float64(keys) / float64(max(all, 1))
	ofRoom := ofTime / float64(len(p.server.topology.Primaries))
	quota := source.Quota{
		Names: max(fewNames, int(sampleNames*ofRoom)),
		Bytes: max(fewNames<<8, int(sampleBytes*ofRoom)),
		Time:  time.Duration(float64(sampleTime) * ofTime),
	}
	if keys <= int64(quota.Names) {
		return nil
	}
	p.sample = &sample{source: source.NewSample(p.lane, p.db, &p.rules, keys, quota, p.server.topology.Cluster)}
	p.sample.source.Warn = p.job.ledger.explain
	r.mu.Lock()
	defer r.mu.Unlock()
	server := r.servers[p.server.node]
	server.samples = append(server.samples, p.sample)
	return p.sample.source
}

// addSamples counts each key for as many as it stands for. It returns how many names were drawn, and of how many.
func addSamples(to *shape.Tally, samples []*sample) (allDrawn, allKeys int64) {
	for _, s := range samples {
		drawn, of := s.source.Size()
		for i, key := range s.keys {
			// The weights are whole numbers, whose mean is of/drawn.
			key.Unseen = int64(i+1)*of/drawn - int64(i)*of/drawn - 1
			to.Add(key)
		}
		allDrawn += drawn
		allKeys += of
	}
	return allDrawn, allKeys
}
