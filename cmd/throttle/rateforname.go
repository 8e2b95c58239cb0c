package main

import (
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"github.com/throttle/throttle/linerate/selector"
)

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
