// Package shaper holds units (lines, bytes, datagrams, calls) to a rate.
//
// A [Limit] is a count over a period and one of five algorithms. To apply one:
//
//   - A [Limiter] answers "may I?", or blocks until the answer is yes.
//   - A [Keyed] does the same for each client, host or other key.
//   - [NewReader] and [NewWriter] hold a stream of bytes to a Limiter.
//   - A [Shaper] is handed the units themselves, and passes each to a forward or
//     a drop callback. It adds queues, drop policies, fair shares and counts.
//
// Any of them can share its limits with other processes; see [Sharing].
//
// All keep four promises:
//
//   - The ceiling holds. In any interval T a bucket lets out at most
//     burst + rate × T. A late wake-up may catch up 10 ms, no more.
//   - The rate is reached. Arithmetic is in whole numbers, so nothing drifts.
//   - Every unit reaches exactly one callback, in order within its key.
//   - Memory is bounded, and nothing runs while nothing waits.
//
// Time is read from the monotonic clock, which [testing/synctest] can fake.
package shaper
