package redisstore

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/throttle/throttle/shaper/store"
)

// ErrPassword matches the error of a server that does not accept our password.
var ErrPassword = store.Unusable(errors.New("the user or the password is missing or wrong"))

var errForeign = store.Unusable(errors.New("the key holds something that is not throttle's state, so it was left alone; choose another ?name="))

// named puts the store's name in front of err, and marks what waiting will not cure.
func (s *Store) named(err error) error {
	switch network, _ := errors.AsType[*net.OpError](err); {
	case hasCode(err, "WRONGTYPE"):
		err = errForeign
	case redis.IsAuthError(err) && isFromSentinels(err):
		err = fmt.Errorf("the Sentinels turn us away: %w", ErrPassword)
	case redis.IsAuthError(err):
		err = ErrPassword
	case redis.HasErrorPrefix(err, "unknown command"):
		err = store.Unusable(errors.New("the server runs no scripts; if it is a Sentinel, add &master_name=MASTER"))
	case network != nil && network.Op == "remote error": // an alert of TLS
		err = store.Unusable(fmt.Errorf("%w; name a client's certificate that the server trusts, with &cert=FILE&key=FILE", err))
	case errors.As(err, new(x509.UnknownAuthorityError)):
		err = store.Unusable(fmt.Errorf("%w; name the authority's certificate with &cacert=FILE", err))
	case isRefusal(err):
		err = store.Unusable(err)
	}
	return fmt.Errorf("%v: %w", s, err)
}

// isRefusal reports whether a server was reached, and will do no better later.
func isRefusal(err error) bool {
	_, answered := errors.AsType[redis.Error](err)
	return answered && !isTemporary(err) || errors.As(err, new(*tls.CertificateVerificationError))
}

// isFromSentinels goes by the text, as go-redis has no type for this error.
func isFromSentinels(err error) bool { return strings.Contains(err.Error(), "all sentinels") }

// isTemporary reports whether err is one that a server gives while it starts,
// fails over, moves slots or is overloaded.
func isTemporary(err error) bool {
	tests := []func(error) bool{
		redis.IsLoadingError, redis.IsReadOnlyError, redis.IsOOMError, redis.IsMasterDownError, redis.IsClusterDownError,
		redis.IsTryAgainError, redis.IsNoReplicasError, redis.IsMaxClientsError, isRedirect, lacksScript,
	}
	// go-redis has no test for the first two, and unwraps only READONLY.
	codes := []string{"BUSY", "MISCONF", "OOM", "NOREPLICAS"}
	return slices.ContainsFunc(tests, func(test func(error) bool) bool { return test(err) }) ||
		slices.ContainsFunc(codes, func(code string) bool { return hasCode(err, code) })
}

// hasCode also finds the code of a command that failed in the script, which
// Redis 6 puts after "ERR Error running script".
func hasCode(err error, code string) bool {
	return redis.HasErrorPrefix(err, code) || redis.HasErrorPrefix(err, "Error running script") && strings.Contains(err.Error(), code+" ")
}

func isRedirect(err error) bool {
	_, moved := redis.IsMovedError(err)
	_, asked := redis.IsAskError(err)
	return moved || asked
}

// isFromCluster reports whether err is a cluster's refusal of a call that was
// meant for a single server. Nothing has been written then.
func isFromCluster(err error) bool {
	return isRedirect(err) || redis.HasErrorPrefix(err, "CROSSSLOT")
}

func lacksScript(err error) bool {
	return errors.Is(err, redis.ErrNoScript) || redis.HasErrorPrefix(err, "NOSCRIPT")
}
