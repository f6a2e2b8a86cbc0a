package fields

// A locator finds the record of each value. Fields that are in the same templates have the
// same records, so it sorts them into classes and does the work once for each.
type locator struct {
	// classOf gives each field's class, and seenIn the last template that has it, plus one.
	classOf, seenIn []uint16
	classes         []class
	// members lists the classes of one template after another.
	members   []uint16
	templates []membership
	memory    []uint16
}

type class struct {
	// The fields of this class that are in template splitBy, plus one, move to class splitTo.
	splitBy, splitTo uint16
	// number counts the classes that are left in the end, from 1.
	number uint16
}

type membership struct {
	classes    []uint16
	endsRecord bool
}

// Locate finds the Records of the fields and the runs. It reports whether the runs make so
// many records within the limits, and at most that many values.
func (l *Layout) Locate(records, mostValues int) bool {
	c := &l.locator
	if !c.classify(l) {
		return false
	}
	var counts, next [maxFields + 1]int
	taken, ended := 0, 0
	l.RunRecords = resize(l.RunRecords, len(l.Runs))
	for i, t := range l.Runs {
		if t >= uint64(len(l.Templates)) || l.Repeats[i] > MaxValues {
			return false
		}
		m, times := &c.templates[t], 1+int(l.Repeats[i])
		if steps := int64(times) * int64(len(l.Templates[t])); steps > int64(maxTaken-taken) {
			return false
		}
		taken += times * len(l.Templates[t])
		for _, class := range m.classes {
			counts[class] += times
		}
		if l.RunRecords[i] = uint16(ended); m.endsRecord {
			if ended++; times > 1 {
				return false
			}
		}
	}
	size, values := 0, 0
	for class, n := range counts[:len(l.Fields)+1] {
		next[class], size = size, size+n
	}
	for n := range l.Fields {
		count := counts[c.classOf[n]]
		if values += count; count == 0 || count > MaxValues {
			return false
		}
	}
	if ended != records || values > mostValues {
		return false
	}
	c.memory = resize(c.memory, size)
	for n, class := range c.classOf {
		l.Fields[n].Records = c.memory[next[class]:][:counts[class]]
	}
	for i, t := range l.Runs {
		record, times := l.RunRecords[i], 1+int(l.Repeats[i])
		for _, class := range c.templates[t].classes {
			at := next[class]
			for next[class] += times; at < next[class]; at++ {
				c.memory[at] = record
			}
		}
	}
	return true
}

// classify reports whether each template has steps, no field twice, and no step after an [End].
func (c *locator) classify(l *Layout) bool {
	c.classOf, c.seenIn = resize(c.classOf, len(l.Fields)), resize(c.seenIn, len(l.Fields))
	clear(c.classOf)
	clear(c.seenIn)
	c.classes, c.templates = append(c.classes[:0], class{}), resize(c.templates, len(l.Templates))
	total := 0
	for t, steps := range l.Templates {
		if total += len(steps); len(steps) == 0 {
			return false
		}
		for i, s := range steps {
			a := l.Steps[s].Action
			if a == End && i < len(steps)-1 || a >= FirstField && c.seenIn[a-FirstField] == uint16(t+1) {
				return false
			}
			if a >= FirstField {
				c.move(int(a-FirstField), uint16(t+1))
			}
		}
	}
	var numbered uint16
	for n, of := range c.classOf {
		if c.classes[of].number == 0 {
			numbered++
			c.classes[of].number = numbered
		}
		c.classOf[n] = c.classes[of].number
	}
	var listedIn [maxFields + 1]int
	c.members = resize(c.members, total)[:0]
	for t, steps := range l.Templates {
		first := len(c.members)
		for _, s := range steps {
			if a := l.Steps[s].Action; a >= FirstField && listedIn[c.classOf[a-FirstField]] != t+1 {
				listedIn[c.classOf[a-FirstField]] = t + 1
				c.members = append(c.members, c.classOf[a-FirstField])
			}
		}
		c.templates[t] = membership{classes: c.members[first:], endsRecord: l.Steps[steps[len(steps)-1]].Action == End}
	}
	return true
}

// move takes a field out of its class, along with the others of that class in the same template.
func (c *locator) move(field int, template uint16) {
	of := c.classOf[field]
	if c.classes[of].splitBy != template {
		c.classes[of].splitBy, c.classes[of].splitTo = template, uint16(len(c.classes))
		c.classes = append(c.classes, class{})
	}
	c.classOf[field], c.seenIn[field] = c.classes[of].splitTo, template
}
