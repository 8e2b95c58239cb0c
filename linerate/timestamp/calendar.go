package timestamp

import "time"

const (
	day       = 24 * 60 * 60
	halfYear  = 183 * day
	endOfTime = 9214646400 // the year 2262, in which Unix nanoseconds overflow
)

// A calendar turns readings into Unix time. Where a reading lacks the year or
// the whole date, it takes the one that puts it nearest to the one before, so
// that logs run on across New Year and midnight, even out of order.
type calendar struct {
	last int64 // Unix seconds; zero at first
	year int   // of the last reading that had none

	// A log with a 29 February shows that the guess of its year was wrong. The
	// times so far are out already, so that year gets a leap day instead.
	lengthened int
}

func (c *calendar) resolve(r *reading) (unixNanos int64, ok bool) {
	if r.unix {
		return r.nanos, true
	}
	seconds := int64(r.hour*3600 + r.minute*60 + r.second - r.offset)
	switch {
	case r.year != 0:
		midnight, exists := r.midnight(r.year)
		if !exists {
			return 0, false
		}
		seconds += midnight
	case r.month != 0 || r.day != 0 || r.yearDay != 0:
		const leapYear = 2000
		if _, exists := r.midnight(leapYear); !exists {
			return 0, false
		}
		seconds += c.guessYear(r)
	default:
		if c.last == 0 {
			c.last = time.Now().Unix()
		}
		seconds += (c.last - seconds + day/2) / day * day
	}
	if seconds < 0 || seconds >= endOfTime {
		return 0, false
	}
	c.last = seconds
	return seconds*1e9 + r.nanos, true
}

// guessYear returns the start of the reading's day in the likeliest year.
func (c *calendar) guessYear(r *reading) int64 {
	if c.year == 0 {
		// A log starts within the past year, or a day ahead if it is from further east.
		now := time.Now().UTC()
		c.year, c.last = now.Year(), now.Unix()+day-halfYear
	}
	midnight, exists := r.midnight(c.year)
	if gap := midnight - c.last; gap > halfYear {
		c.year--
		midnight, exists = r.midnight(c.year)
	} else if gap < -halfYear {
		c.year++
		midnight, exists = r.midnight(c.year)
	}
	if !exists {
		c.lengthened = c.year
	}
	if c.lengthened != 0 && (c.year > c.lengthened || c.year == c.lengthened && r.month > 2) {
		midnight += day
	}
	return midnight
}

// midnight returns the start of the reading's day in a year, and whether that
// year has such a day.
func (r *reading) midnight(year int) (unixSeconds int64, exists bool) {
	t := time.Date(year, time.Month(max(r.month, 1)), max(r.day, r.yearDay, 1), 0, 0, 0, 0, time.UTC)
	return t.Unix(), r.day <= 28 || t.Day() == r.day
}
