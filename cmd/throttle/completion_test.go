package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func needs(t *testing.T, programs ...string) {
	t.Helper()
	for _, program := range programs {
		if _, err := exec.LookPath(program); err != nil {
			t.Skipf("%s is not installed", program)
		}
	}
}

// Each driver prints what its shell offers after each line of the file "typed", and then "==".
var completionDrivers = map[string]string{
	"bash": `source ./script
		while IFS= read -r line; do
			read -ra COMP_WORDS <<<"${line//=/ = }"
			[[ $line == *' ' ]] && COMP_WORDS+=('')
			COMP_CWORD=$((${#COMP_WORDS[@]} - 1)) COMPREPLY=()
			_throttle throttle "${line##*[ =]}" "${COMP_WORDS[COMP_CWORD-1]}"
			printf '%s\n' "${COMPREPLY[@]}" ==
		done <typed`,
	"fish": `source ./script
		while read line; complete -C "$line" | string replace -r '\t.*' '' | string replace -r '.*=(.)' '$1'; echo ==; end <typed`,
	// Zsh completes only in its line editor, and so needs a terminal.
	"zsh": `zmodload zsh/zpty
		cat >setup <<-'END'
			autoload -U compinit; compinit -u -D; source ./script
			compadd() {
				local -a hits
				(( ${@[(I)-[OAD]]} )) || { builtin compadd -O hits "$@"; print -rl -- $hits >>offers }
				builtin compadd "$@"
			}
			try() {
				local line
				for line in "${(@f)$(<typed)}"; do BUFFER=$line CURSOR=$#line; zle complete-word; print '==' >>offers; done
				BUFFER=exit; zle accept-line
			}
			TMOUT=60; unsetopt autolist automenu; zle -N zle-line-init try
		END
		zpty shell exec zsh -f -i
		zpty -w shell source setup
		zpty -r shell >/dev/null
		cat offers`,
}

func TestCompletionInRealShells(t *testing.T) {
	type expectation struct{ typed, want, unwanted string }
	tests := []expectation{
		{"throttle comple", "completion", ""},
		{"throttle completion ", "fish", "app.log"},
		{"throttle -r 1/s ", "app.log", "udp"},
		{"throttle -r ", "", "app.log"},
		{"throttle --drop ", "app.log", "oldest"},
		{"throttle --drop=", "oldest", ""},
		{"throttle --drop=c", "codel", "oldest"},
		{"throttle -a ro", "rolling", "token"},
		{"throttle --dropped a", "app.log", ""},
		{"throttle --li", "--lines", "--listen"},
		{"throttle udp --li", "--listen", "--lines"},
		{"throttle udp --key ", "ip", "app.log"},
		{"throttle run -r 1/s -- mkfif", "mkfifo", ""},
		{"throttle take --shared a -- mkfif", "mkfifo", ""},
		{"throttle run -r 1/s -- cat a", "app.log", ""},
		{"throttle --time a", "auto", "app.log"},
	}
	for _, c := range program.All() {
		for _, f := range c.Flags() {
			tests = append(tests, expectation{c.Title() + " --" + f.Name[:len(f.Name)-1], "--" + f.Name, ""})
		}
	}
	var typed string
	for _, tt := range tests {
		typed += tt.typed + "\n"
	}

	for shell, script := range map[string]string{"bash": program.BashCompletion(), "zsh": program.ZshCompletion(), "fish": program.FishCompletion()} {
		t.Run(shell, func(t *testing.T) {
			t.Parallel()
			needs(t, shell)
			cmd := exec.Command(shell, "-c", completionDrivers[shell])
			cmd.Dir = t.TempDir()
			// With its data folder in place, fish starts no indexing of man pages.
			if err := os.MkdirAll(filepath.Join(cmd.Dir, "fish", "generated_completions"), 0o700); err != nil {
				t.Fatal(err)
			}
			cmd.Env = append(os.Environ(), "XDG_CONFIG_HOME="+cmd.Dir, "XDG_DATA_HOME="+cmd.Dir, "TERM=dumb")
			for name, content := range map[string]string{"script": script, "typed": typed, "app.log": ""} {
				if err := os.WriteFile(filepath.Join(cmd.Dir, name), []byte(content), 0o600); err != nil {
					t.Fatal(err)
				}
			}
			out, err := cmd.CombinedOutput()
			answers := strings.Split(string(out), "==\n")
			if err != nil || len(answers) != len(tests)+1 {
				t.Fatalf("%v\n%s", err, out)
			}
			for i, tt := range tests {
				offers := strings.Fields(strings.ReplaceAll(answers[i], "=", ""))
				if tt.want != "" && !slices.Contains(offers, tt.want) || slices.Contains(offers, tt.unwanted) {
					t.Errorf("after %q it offers %q; want %q and not %q", tt.typed, offers, tt.want, tt.unwanted)
				}
			}
		})
	}
}

func TestManPagePassesLint(t *testing.T) {
	needs(t, "mandoc")
	cmd := exec.Command("mandoc", "-Tlint")
	cmd.Stdin = strings.NewReader(program.ManPage(release, releaseDate, manReference))
	if out, err := cmd.CombinedOutput(); err != nil || len(out) > 0 {
		t.Errorf("%v\n%s", err, out)
	}
}

func TestManPageRendersCleanlyWithEveryFlag(t *testing.T) {
	needs(t, "groff")
	var warnings strings.Builder
	cmd := exec.Command("groff", "-man", "-ww", "-Tascii", "-P-cbou", "-rLL=200n")
	cmd.Stdin, cmd.Stderr = strings.NewReader(program.ManPage(release, releaseDate, manReference)), &warnings
	page, err := cmd.Output()
	if err != nil || warnings.Len() > 0 {
		t.Fatalf("%v\n%s", err, &warnings)
	}
	var want []string
	for _, c := range program.All() {
		for _, f := range c.Flags() {
			want = append(want, f.Spelling())
		}
		want = append(want, strings.Split(c.Examples, "\n")...)
	}
	for _, text := range want {
		if !strings.Contains(string(page), strings.TrimSpace(text)) {
			t.Errorf("the page lacks %q", text)
		}
	}
}

func TestVersionClaimsOnlyWhatIsKnown(t *testing.T) {
	for stamp, want := range map[string]string{
		"v1.2.3":                             "1.2.3",
		"v1.2.3+dirty":                       "1.2.3+dirty",
		"v0.0.0-20260314090001-0123456789ab": release + "+20260314090001.0123456789ab",
		"v0.1.1-0.20260314090001-0123456789ab+dirty": release + "+20260314090001.0123456789ab.dirty",
		"(devel)": release + "+devel",
		"":        release + "+devel",
	} {
		if got := versionOf(stamp); got != want {
			t.Errorf("%q gives %q, want %q", stamp, got, want)
		}
	}
}
