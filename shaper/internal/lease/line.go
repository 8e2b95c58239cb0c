package lease

import (
	"time"

	"github.com/throttle/throttle/shaper/internal/arith"
)

// longestPoll is how long a process far back in the line goes without asking,
// and so how late it may hear of a reset.
const longestPoll = 4 * time.Second

// A line is the processes that wait for a ledger. Each holds a numbered ticket.
// A ticket reserves nothing, so a process may die with one: it only tells its
// holder how long it can sleep. Without it, all would wake for every turn.
type line struct {
	issued int64 // the latest ticket
	served int64 // the highest that has had its turn
	claim  claim
}

// ahead is how many wait in front of a ticket, or of a newcomer.
func (q *line) ahead(ticket int64) int64 {
	if ticket == 0 {
		return q.issued - q.served
	}
	return max(0, ticket-q.served-1)
}

// handicap shortens how far ahead a ticket may book, so that an earlier one gets
// the turn. Waits of nearly the same length would not decide that.
func (q *line) handicap(ticket int64) time.Duration {
	const steps = 4 // later tickets are asleep anyway
	return time.Duration(min(q.ahead(ticket), steps)) * bookAhead / (2 * steps)
}

func (q *line) serve(ticket int64) { q.served = max(q.served, min(ticket, q.issued)) }

func (q *line) clear() { q.served = q.issued }

// leave gives up a ticket. One from the middle of the line leaves a gap, which
// closes when a later one is served.
func (l *ledger) leave(ticket int64) {
	switch q := &l.line; {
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
	if ticket == 0 || ticket > l.line.issued {
		l.line.issued++
		ticket = l.line.issued
		l.dirty = true
	}
	ahead := l.line.ahead(ticket)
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
	if c == l.line.claim && c != (claim{}) {
		l.line.claim = claim{}
		l.dirty = true
	}
}
