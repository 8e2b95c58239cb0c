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

	// The last date and its start, which most readings share.
	date     date
	midnight int64
}

type date struct {
	year, month, day, yearDay int
	shortDate                 bool // the year, month and day are three numbers of two digits, as they stand
}

func (c *calendar) resolve(r *reading) (unixNanos int64, ok bool) {
	if r.unix {
		return r.nanos, true
	}
	seconds := r.secondOfDay()
	if r.date != (date{}) {
		if r.date != c.date && !c.turnTo(r.date) {
			return 0, false
		}
		seconds += c.midnight
	} else {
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

// turnTo makes d the calendar's date, unless there is no such day.
func (c *calendar) turnTo(d date) (exists bool) {
	const leapYear = 2000
	var midnight int64
	switch {
	case d.shortDate:
		midnight, exists = c.shortMidnight(d)
	case d.year != 0:
		midnight, exists = d.midnight(d.year)
	default:
		if _, exists = d.midnight(leapYear); exists {
			midnight = c.guessYear(d)
		}
	}
	if !exists || midnight < -day || midnight >= endOfTime {
		return false
	}
	if d.year != 0 {
		c.year = time.Unix(midnight, 0).UTC().Year() // in case the spelling changes to one without
	}
	c.date, c.midnight = d, midnight
	return true
}

// shortMidnight reads 26/03/14 as Spark writes it, year first. Other programs put
// the day or the month first, which makes no difference until the date changes.
// Then the order in which it changes the least is the log's.
func (c *calendar) shortMidnight(d date) (midnight int64, exists bool) {
	leastStep := int64(endOfTime)
	for order := range 3 {
		next, ok := d.inOrder(order)
		if !ok {
			continue
		}
		if !exists {
			midnight, exists = next, true
		}
		previous, ok := c.date.inOrder(order)
		if step := max(next-previous, previous-next); ok && c.date.shortDate && step < leastStep {
			midnight, leastStep = c.midnight+next-previous, step
		}
	}
	return midnight, exists
}

// inOrder reads a short date as year/month/day, day/month/year or month/day/year.
func (d date) inOrder(order int) (midnight int64, exists bool) {
	first, second, third := d.year, d.month, d.day
	full := [...]date{{year: first, month: second, day: third}, {year: third, month: second, day: first}, {year: third, month: first, day: second}}[order]
	if full.month < 1 || full.month > 12 || full.day < 1 {
		return 0, false
	}
	return full.midnight(fullYear(full.year))
}

// fullYear reads a year of two digits as POSIX does: 69 is 1969, and 68 is 2068.
func fullYear(year int) int { return 1969 + (year+31)%100 }

// guessYear returns the start of a day in the likeliest year.
func (c *calendar) guessYear(d date) int64 {
	if c.year == 0 {
		// A log starts within the past year, or a day ahead if it is from further east.
		now := time.Now().UTC()
		c.year, c.last = now.Year(), now.Unix()+day-halfYear
	}
	midnight, exists := d.midnight(c.year)
	if gap := midnight - c.last; gap > halfYear {
		c.year--
		midnight, exists = d.midnight(c.year)
	} else if gap < -halfYear {
		c.year++
		midnight, exists = d.midnight(c.year)
	}
	if !exists {
		c.lengthened = c.year
	}
	if c.lengthened != 0 && (c.year > c.lengthened || c.year == c.lengthened && d.month > 2) {
		midnight += day
	}
	return midnight
}

// midnight returns the start of the day in a year, and whether that
// year has such a day.
func (d date) midnight(year int) (unixSeconds int64, exists bool) {
	t := time.Date(year, time.Month(max(d.month, 1)), max(d.day, d.yearDay, 1), 0, 0, 0, 0, time.UTC)
	return t.Unix(), d.day <= 28 || t.Day() == d.day
}
