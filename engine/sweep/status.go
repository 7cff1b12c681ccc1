package sweep

// Counts are a sweep's totals, or one rule's.
type Counts struct {
	Scanned, Matched, Changed int64
	Elements, Emptied         int64
	MissingTTL, ClampedTTL    int64
	Unknown, Protected        int64
	Skipped, Errors           int64
	Absent                    int64 // names that were given, and do not exist
	// Scans is the number of SCAN commands. ReadErrors is the part of Errors that came before any write.
	Scans, ReadErrors int64
}

// Add adds o to c.
func (c *Counts) Add(o *Counts) {
	c.Scanned += o.Scanned
	c.Matched += o.Matched
	c.Changed += o.Changed
	c.Elements += o.Elements
	c.Emptied += o.Emptied
	c.MissingTTL += o.MissingTTL
	c.ClampedTTL += o.ClampedTTL
	c.Unknown += o.Unknown
	c.Protected += o.Protected
	c.Skipped += o.Skipped
	c.Errors += o.Errors
	c.Absent += o.Absent
	c.Scans += o.Scans
	c.ReadErrors += o.ReadErrors
}

// RuleCounts are one rule's own counts.
type RuleCounts struct {
	Name string
	Dry  bool
	Counts
	// ByDB has each database that the sweep looked at for the rule. One known to be empty is left out.
	ByDB map[int]Counts
}

// Status is a sweep at one moment.
type Status struct {
	// Counts count each key once. In a job that writes, they leave out rules with dry_run.
	Counts
	Rules    []RuleCounts // in the plan's order
	Source   string       // of its names: scan, index, keys, live, sample or backup
	Progress int          // 0 to 100, estimated
	// Limited means that LIMIT left some key unchanged.
	Limited bool
	// Unproven means that STRICT has met unknown keys.
	Unproven bool
	// Bytes is about how much memory it frees, if Weighed.
	Bytes    int64
	Weighed  bool
	Sample   []string
	Warnings []string // sentences, safe to print
	Report
}
