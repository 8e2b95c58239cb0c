// Package lease shares limits between processes, through a [store.Store].
//
// The store holds a ledger for each set of limits: the main one, for the limits
// on all units, and one for each key. A process joins a ledger by bringing its
// limits to it, as a [Proposal]. It runs the ordinary algorithms on its copy,
// and writes the result back if nobody else has meanwhile. It charges a few
// milliseconds of credit at once, as a lease, and spends that without the store.
//
// From the top down:
//
//	client.go, health.go    the Client, which sends the work of all its sets in batches
//	fallback.go             what decides while the store is away
//	keys.go, upkeep.go      its sets of keys, and the visits that no unit asks for
//	set.go, demand.go       a Set, which spends its lease and asks for the next
//	edit.go, view.go        a user's changes to a Set, and questions about it
//	batch.go, task.go       the exchange with the store, and the work on one ledger
//	ledger.go, join.go      a ledger, and whose limits it holds
//	restore.go              a ledger that the store has lost
//	lease.go, tickets.go    how much is lent, when, and to whom first
//	codec.go                a ledger as JSON
//
// The last four rows are plain state that is handed the time.
package lease

import (
	"github.com/throttle/throttle/shaper/internal/algorithm"
	"github.com/throttle/throttle/shaper/internal/limit"
)

type (
	instant = algorithm.Instant
	cost    = limit.Cost
)
