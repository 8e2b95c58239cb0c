package lease

import (
	"time"

	"github.com/throttle/throttle/shaper/internal/arith"
)

// longestPoll is how long a process with many ahead of it goes without asking,
// and so how late it may hear of a reset.
const longestPoll = 4 * time.Second

// tickets number the processes that wait for a ledger. A ticket reserves nothing,
// so a process may die with one: it only tells its holder how long it can sleep.
// Without it, all would wake for every turn.
type tickets struct {
	issued int64 // the latest
	served int64 // the highest that has had its turn
}

// ahead is how many wait in front of a ticket, or of a newcomer.
func (q *tickets) ahead(ticket int64) int64 {
	if ticket == 0 {
		return q.issued - q.served
	}
	return max(0, ticket-q.served-1)
}

func (q *tickets) serve(ticket int64) { q.served = max(q.served, min(ticket, q.issued)) }

// giveUp returns a ticket. One from the middle leaves a gap, which
// closes when a later one is served.
func (l *ledger) giveUp(ticket int64) {
	switch q := &l.tickets; {
	case ticket <= q.served:
		return
	case ticket == q.issued:
		q.issued--
	case ticket == q.served+1:
		q.served++
	default:
		return
	}
	l.dirty = true
}

// refuse tells r when to ask again, if its own turn could come after wait.
func (l *ledger) refuse(r *request, wait time.Duration) answer {
	if !r.takesTicket {
		return answer{retry: wait}
	}
	ticket := r.ticket
	if ticket == 0 || ticket > l.tickets.issued {
		l.tickets.issued++
		ticket = l.tickets.issued
		l.dirty = true
	}
	ahead := l.tickets.ahead(ticket)
	// Sleep for half of the expected wait, in case some of those ahead have gone.
	wait = max(wait, l.timeFor(ahead)/2)
	// The first few ask often, so that a reset is seen at once. With one more
	// poll for every three ahead, 200 processes ask about 75 times a second.
	longest := poll * time.Duration(min(1+ahead/3, int64(longestPoll/poll)))
	return answer{retry: min(wait, longest), ticket: ticket}
}

// timeFor is the least that the limits need, in the long run, for so many turns.
func (l *ledger) timeFor(turns int64) (d time.Duration) {
	for i := range l.set.List {
		rule := &l.set.List[i]
		d = max(d, time.Duration(arith.Mul(turns, rule.Period).Floor(rule.Count)))
	}
	return d
}

// A claim keeps the limits for a large cost that has to wait, which smaller
// ones would otherwise overtake for ever. Its holder renews it at every poll,
// so it soon lapses if that process is killed.
type claim struct {
	since instant // when its holder began to wait
	due   instant // when its holder will be back
}

// excludes reports whether one who began to wait at since must yield to c.
func (c claim) excludes(since, now instant) bool { return now < c.due+poll && since > c.since }

func (l *ledger) withdraw(c claim) {
	if c == l.claim && c != (claim{}) {
		l.claim = claim{}
		l.dirty = true
	}
}
