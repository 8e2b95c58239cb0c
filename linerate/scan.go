package linerate

import "bytes"

// lineSize is the length of the first line of data, or zero if it has no end there.
func lineSize(data []byte, delimiter byte) int { return bytes.IndexByte(data, delimiter) + 1 }

func countLines(data []byte, delimiter byte) int64 {
	return int64(bytes.Count(data, []byte{delimiter}))
}

// firstLines measures the first whole lines of data, up to most of them.
func firstLines(data []byte, most int64, delimiter byte) (size int, lines int64) {
	// Counting a block is much quicker than visiting each of its lines, so large blocks are
	// skipped first, and then small ones. At ten million lines a second that saves a third.
	const worthCounting = 16
	for _, block := range [...]int{4096, 128} {
		for most-lines > worthCounting && size+block <= len(data) {
			n := countLines(data[size:size+block], delimiter)
			if n == 0 || lines+n >= most {
				break
			}
			size += bytes.LastIndexByte(data[size:size+block], delimiter) + 1
			lines += n
		}
	}
	for ; lines < most; lines++ {
		n := lineSize(data[size:], delimiter)
		if n == 0 {
			break
		}
		size += n
	}
	return size, lines
}

// wholeLines measures all the whole lines of data.
func wholeLines(data []byte, delimiter byte) (size int, lines int64) {
	// Searching back is byte by byte, so among long lines it is quicker to search forward.
	const longLine = 8192
	if lines = countLines(data, delimiter); lines*longLine < int64(len(data)) {
		return firstLines(data, lines, delimiter)
	}
	return bytes.LastIndexByte(data, delimiter) + 1, lines
}
