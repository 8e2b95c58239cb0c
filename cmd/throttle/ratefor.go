package main

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/throttle/throttle/cmd/throttle/internal/cli"
	"github.com/throttle/throttle/linerate/selector"
	"github.com/throttle/throttle/shaper"
)

// rateFor holds the values of --rate-for, so that ctl reload can read them again.
type rateFor struct {
	pairs []string
	files []rateFile
	keySpelling
}

// A rateFile is an @FILE. Its text is kept, since a pipe can be read only once.
type rateFile struct{ path, text string }

func (r *rateFor) set(value string) error {
	// A key may start with @ too, so what reads as a pair is one.
	path, isFile := strings.CutPrefix(value, "@")
	if _, _, err := newRateTable(r.keySpelling).parsePair(value); !isFile || err == nil {
		r.pairs = append(r.pairs, value)
		return nil
	}
	text, err := os.ReadFile(path)
	r.files = append(r.files, rateFile{path, string(text)})
	return err
}

// limits returns the limits of each name.
func (r *rateFor) limits() (map[string][]shaper.Limit, error) {
	table := newRateTable(r.keySpelling)
	for _, pair := range r.pairs {
		if err := table.add(pair); err != nil {
			return nil, cli.Usagef("--rate-for: %w", err)
		}
	}
	for _, file := range r.files {
		if err := table.addFile(file.text); err != nil {
			return nil, cli.Usagef("--rate-for: %s: %w", file.path, err).
				Hint("write one KEY=LIMIT a line, in UTF-8, and begin a title or a comment with #")
		}
	}
	return table.limits, nil
}

// reread is limits, with what the files hold now.
func (r *rateFor) reread() (map[string][]shaper.Limit, error) {
	for i, file := range r.files {
		if fileAt(file.path).canStall() {
			continue
		}
		text, err := os.ReadFile(file.path)
		if err != nil {
			return nil, fmt.Errorf("--rate-for: %w", err)
		}
		r.files[i].text = string(text)
	}
	return r.limits()
}

// A rateTable is made from KEY=LIMIT pairs.
type rateTable struct {
	keySpelling
	limits map[string][]shaper.Limit
	// parsed holds limits by their text. A long file has few different ones, and so loads twice as fast.
	parsed map[string]shaper.Limit
}

func newRateTable(spelling keySpelling) rateTable {
	return rateTable{spelling, map[string][]shaper.Limit{}, map[string]shaper.Limit{}}
}

// addFile takes the text as editors and spreadsheets save it: with any line
// ending, a byte-order mark, blank lines, and quotes around a line that has a comma.
func (t rateTable) addFile(text string) error {
	if strings.Contains(text, "\x00") {
		return errors.New("it is UTF-16, or no text at all")
	}
	text = strings.NewReplacer("\r\n", "\n", "\r", "\n", "\ufeff", "").Replace(text)
	for i, line := range strings.Split(text, "\n") {
		line = strings.TrimSpace(line)
		if line == "" || line[0] == '#' {
			continue
		}
		if err := t.add(unquote(line)); err != nil {
			return fmt.Errorf("line %d: %w", i+1, err)
		}
	}
	return nil
}

// add gives a key one more limit. As with --rate, all of a key's limits apply.
func (t rateTable) add(pair string) error {
	typed, limit, err := t.parsePair(pair)
	if err != nil {
		return err
	}
	name, err := t.nameOf(typed)
	if err != nil {
		return err
	}
	for _, other := range t.limits[name] {
		switch {
		case other == limit:
			return nil
		case other.IsUnlimited() || limit.IsUnlimited() || other.Measure == limit.Measure && other.Period == limit.Period:
			// One was meant to replace the other, and only the lower would count.
			return fmt.Errorf("%q is given both %v and %v: keep one", name, other, limit)
		}
	}
	t.limits[name] = append(t.limits[name], limit)
	return nil
}

// parsePair cuts KEY=LIMIT at the first "=" that a limit follows, as both halves
// may have one: user=bob=5/s,burst=9.
func (t rateTable) parsePair(pair string) (key string, limit shaper.Limit, err error) {
	for i := range len(pair) {
		if pair[i] != '=' {
			continue
		}
		key, text := strings.TrimSpace(pair[:i]), pair[i+1:]
		limit, known := t.parsed[text]
		if !known {
			var limitErr error
			if limit, limitErr = shaper.ParseLimit(unquote(strings.TrimSpace(text))); limitErr != nil {
				err = cmp.Or(err, limitErr)
				continue
			}
			t.parsed[text] = limit
		}
		if key == "" {
			return "", limit, errors.New(`the key is empty; for units that have none, write ""=LIMIT`)
		}
		return key, limit, nil
	}
	return "", limit, cmp.Or(err, fmt.Errorf("want KEY=LIMIT, such as alice=100/s, not %.60q", pair))
}

// unquote undoes double quotes, as notices put them around a key. Other text stays as it is.
func unquote(text string) string {
	if inner, err := strconv.Unquote(text); err == nil && text[0] == '"' {
		return inner
	}
	return text
}

// keySpelling says what the names of --rate-for are matched against.
type keySpelling struct {
	keys []string // the values of --key
	// ofDatagrams says that with an address among the keys, names match the sender's whole address.
	ofDatagrams bool
}

func isAddressKey(key string) bool { return !isPayloadKey(key) }

var looksLikeBlock = regexp.MustCompile(`^(\d+(\.\d+){2,}|[[:xdigit:]:]*::[[:xdigit:]:.]*)/[\d.]*$`)

// nameOf spells a name as keys are spelled, and refuses one that none would match.
func (s keySpelling) nameOf(typed string) (string, error) {
	const ifMeant = "if it is a key, put it in double quotes"
	name := unquote(typed)
	switch wild, quoted := strings.Contains(name, "*"), name != typed; {
	case name == "":
		return name, nil
	case !quoted && strings.Contains(strings.TrimSuffix(strings.TrimPrefix(name, "*"), "*"), "*"):
		return "", fmt.Errorf("%s: a * goes only at the start or the end; %s", name, ifMeant)
	case !wild && slices.ContainsFunc(s.keys, isAddressKey) && (s.ofDatagrams || len(s.keys) == 1):
		return s.addressName(name)
	case !wild && len(s.keys) > 1 && !strings.Contains(name, ","):
		return "", fmt.Errorf("%s cannot match a key of %d parts: put commas between them, or end with a *", name, len(s.keys))
	case !quoted && strings.Contains(name, "/") && looksLikeBlock.MatchString(name):
		if _, err := parseBlock(name); err != nil {
			return "", fmt.Errorf("%w; %s", err, ifMeant)
		}
		return name, nil
	case slices.Contains(s.keys, "host"):
		return s.hostName(name)
	}
	return name, nil
}

// addressName gives all spellings of an address or a block one name.
func (s keySpelling) addressName(name string) (string, error) {
	block, err := parseBlock(name)
	if err != nil {
		return "", err
	}
	if key, err := selector.Parse(s.keys[0], ""); err == nil && !s.ofDatagrams {
		text, _ := key.Select([]byte(block.Addr().String()))
		if whole, err := parseBlock(string(text)); err == nil && whole.Bits() < block.Bits() {
			return "", fmt.Errorf("--key %s makes one key of %s, so name that and not %s", s.keys[0], whole, name)
		}
	}
	if block.IsSingleIP() {
		return block.Addr().String(), nil
	}
	return block.String(), nil
}

// parseBlock takes an address as a block of one, and IPv4 in IPv6's form as IPv4.
func parseBlock(text string) (netip.Prefix, error) {
	const mappedBits = 96 // before the IPv4 address in ::ffff:192.0.2.1
	bare := strings.ReplaceAll(strings.ReplaceAll(text, "[", ""), "]", "")
	if addr, err := netip.ParseAddr(bare); err == nil {
		bare = fmt.Sprintf("%s/%d", bare, addr.BitLen())
	}
	switch block, err := netip.ParsePrefix(bare); {
	case err != nil:
		return block, fmt.Errorf("%q is not an address or a CIDR block such as 10.0.0.0/8", text)
	case block != block.Masked():
		return block, fmt.Errorf("%q could mean the block %s or the address %s", text, block.Masked(), block.Addr())
	case block.Addr().Is4In6():
		return netip.PrefixFrom(block.Addr().Unmap(), block.Bits()-mappedBits), nil
	default:
		return block, nil
	}
}

// hostName puts the parts of a name that are hosts in lower case.
func (s keySpelling) hostName(name string) (string, error) {
	parts, keys := strings.Split(name, ","), s.keys
	if len(parts) < len(keys) && strings.HasPrefix(name, "*") {
		keys = keys[len(keys)-len(parts):]
	}
	for i, part := range parts[:min(len(parts), len(keys))] {
		if keys[i] != "host" {
			continue
		}
		if strings.ContainsAny(part, ":/@[") {
			if _, err := parseBlock(part); err != nil || part[0] == '[' {
				return "", fmt.Errorf("%s is not a host: leave out the scheme, any brackets, the port and the path", part)
			}
		}
		parts[i] = strings.ToLower(strings.TrimSuffix(part, "."))
	}
	return strings.Join(parts, ","), nil
}
