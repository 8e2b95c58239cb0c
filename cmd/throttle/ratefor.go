package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/throttle/throttle/cmd/throttle/internal/cli"
	"github.com/throttle/throttle/shaper"
)

// rateFor reads the values of --rate-for into a shaper.Config's LimitsFor.
type rateFor struct {
	config *shaper.Config
	// parsed holds limits by their text, since a long file has few different ones.
	parsed map[string]shaper.Limit
}

func rateForFlag(config *shaper.Config) cli.Flag {
	r := &rateFor{config: config, parsed: map[string]shaper.Limit{}}
	return cli.Flag{Name: "rate-for", Arg: "KEY=LIMIT", Group: cli.Keys, Needs: "key", Repeats: true, Set: r.set,
		Help: "this key's own limit, in place of --rate; @FILE reads one pair a line"}
}

func (r *rateFor) set(value string) error {
	// A key may start with @ too, so what reads as a pair is one.
	path, isFile := strings.CutPrefix(value, "@")
	if _, _, err := r.parsePair(value); !isFile || err == nil {
		return r.add(value)
	}
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	if err := r.addFile(string(text)); err != nil {
		return cli.Usagef("%s: %w", path, err).Hint("write one KEY=LIMIT a line, in UTF-8, and begin a title or a comment with #")
	}
	return nil
}

// addFile takes the text as editors and spreadsheets save it: with any line
// ending, a byte-order mark, blank lines, and quotes around a line that has a comma.
func (r *rateFor) addFile(text string) error {
	if strings.Contains(text, "\x00") {
		return errors.New("it is UTF-16, or no text at all")
	}
	text = strings.NewReplacer("\r\n", "\n", "\r", "\n", "\ufeff", "").Replace(text)
	for i, line := range strings.Split(text, "\n") {
		line = strings.TrimSpace(line)
		if line == "" || line[0] == '#' {
			continue
		}
		if err := r.add(unquote(line)); err != nil {
			return fmt.Errorf("line %d: %w", i+1, err)
		}
	}
	return nil
}

// add gives a key one more limit. As with --rate, all of a key's limits apply.
func (r *rateFor) add(pair string) error {
	key, limit, err := r.parsePair(pair)
	if err != nil {
		return err
	}
	limits := r.config.LimitsFor[key]
	for _, other := range limits {
		switch {
		case other == limit:
			return nil
		case other.IsUnlimited() || limit.IsUnlimited() || other.Measure == limit.Measure && other.Period == limit.Period:
			// One was meant to replace the other, and only the lower would count.
			return fmt.Errorf("%q is given both %v and %v: keep one", key, other, limit)
		}
	}
	if r.config.LimitsFor == nil {
		r.config.LimitsFor = map[string][]shaper.Limit{}
	}
	r.config.LimitsFor[key] = append(limits, limit)
	return nil
}

// parsePair cuts KEY=LIMIT at the first "=" that a limit follows, as both halves
// may have one: user=bob=5/s,burst=9. Quotes keep the blanks around a key.
func (r *rateFor) parsePair(pair string) (key string, limit shaper.Limit, err error) {
	for i := range len(pair) {
		if pair[i] != '=' {
			continue
		}
		limit, limitErr := r.parseLimit(unquote(strings.TrimSpace(pair[i+1:])))
		key := strings.TrimSpace(pair[:i])
		switch {
		case limitErr != nil:
			err = cmp.Or(err, limitErr)
		case key == "":
			return "", limit, errors.New(`the key is empty; for units that have none, write ""=LIMIT`)
		default:
			return unquote(key), limit, nil
		}
	}
	return "", limit, cmp.Or(err, fmt.Errorf("want KEY=LIMIT, such as alice=100/s, not %.60q", pair))
}

func (r *rateFor) parseLimit(text string) (shaper.Limit, error) {
	if limit, ok := r.parsed[text]; ok {
		return limit, nil
	}
	limit, err := shaper.ParseLimit(text)
	if err == nil {
		r.parsed[text] = limit
	}
	return limit, err
}

// unquote undoes double quotes, as notices put them around a key. Other text stays as it is.
func unquote(text string) string {
	if inner, err := strconv.Unquote(text); err == nil && text[0] == '"' {
		return inner
	}
	return text
}
