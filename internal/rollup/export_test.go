package rollup

// DecodePartial reads one record of Encode's.
func DecodePartial(record []byte) (*Partial, error) {
	return new(Decoder).Merge(nil, record, func(string) {})
}

// Forget lets go of some hot windows, as Publish does when memory is short.
func (f *Folder) Forget(chosen func(window int64) bool) {
	for _, s := range f.states {
		for number := range s.hot {
			if chosen(number) {
				delete(s.hot, number)
			}
		}
	}
}
