package linerate

// A Remainder says where a [Pipe] that ended early has left its input.
type Remainder struct {
	// Saved says that the units that it held are in [Config.Dropped].
	Saved bool
	// ReadAll says that it had read its sources to their end.
	ReadAll bool
	// Rewound says that all it has neither forwarded nor saved can still be
	// read: from Offset in source number Source, counting from 0, and from the
	// sources after that. Regular files that are still open are left there.
	Rewound bool
	Source  int
	Offset  int64
	// Header is how many bytes at the start of that source are a table's header,
	// which the rest cannot be read without.
	Header int64
	// Repeats says that some units after that place were forwarded or dropped,
	// because they overtook one that waited.
	Repeats bool
	// CutShort says that the output ends inside a unit, because its reader had stalled.
	CutShort bool
	// TakenBack is how many units were still in the pipe when its reader ended.
	// The totals have them as forwarded, but they are saved or rewound like those held.
	TakenBack int64
}

// Remainder may be called once Run has returned.
func (p *Pipe) Remainder() Remainder { return p.remainder }

// noteUnsent records a span that was dropped because the Pipe ended, and not by its limits.
func (p *Pipe) noteUnsent(s span) {
	p.unsentBytes.Add(int64(len(s.data)))
	for first := p.firstUnsent.Load(); s.offset < first; first = p.firstUnsent.Load() {
		p.firstUnsent.CompareAndSwap(first, s.offset)
	}
}

// rewind gives back to the input what was read in vain.
func (p *Pipe) rewind(readAll, saved bool) {
	r := Remainder{ReadAll: readAll, Saved: saved, CutShort: p.cutShort && p.takenBack == 0, TakenBack: p.takenBack}
	offset := p.in.Start
	if !saved {
		offset = min(offset, p.firstUnsent.Load())
		r.Repeats = p.unsentBytes.Load() < p.in.Start-offset
	}
	r.Source, r.Offset, r.Rewound = p.in.Rewind(offset)
	r.Header = min(p.headerSize(r.Source), r.Offset)
	p.remainder = r
}
