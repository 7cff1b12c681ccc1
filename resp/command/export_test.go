package command

// Get returns the named field of a map, or null.
func (r Reply) Get(name string) Reply {
	for i := range r.Fields {
		if r.Fields[i].Name == name {
			return r.Fields[i].Value
		}
	}
	return Null()
}
