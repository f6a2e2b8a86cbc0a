package daybook

// MaxRecordSize returns [Options.MaxRecordSize] as it is in force, so that a server can refuse a
// larger input before it has read it.
func (j *Journal) MaxRecordSize() int { return j.opts.MaxRecordSize }
