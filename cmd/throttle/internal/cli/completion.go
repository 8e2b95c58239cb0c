package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// bashScript needs neither the bash-completion package nor a bash newer than macOS's.
const bashScript = `# bash completion for throttle, from: throttle completion bash

_throttle_offer() {
	local word
	COMPREPLY=($(compgen -W "$1" -- "$cur"))
	[[ ${COMPREPLY[0]-} == *: ]] && compopt -o nospace 2>/dev/null
	[[ $2 == true ]] || return 0
	compopt -o filenames 2>/dev/null
	while IFS= read -r word; do COMPREPLY+=("$word"); done < <(compgen -f -- "$cur")
}

# After "--" comes another program: its name, and then perhaps files.
_throttle_program() {
	local i
	for ((i = 2; i < COMP_CWORD; i++)); do
		[[ ${COMP_WORDS[i]} == -- ]] || continue
		if ((i + 1 == COMP_CWORD)); then
			COMPREPLY=($(compgen -c -- "$cur"))
		else
			_throttle_offer '' true
		fi
		return 0
	done
	return 1
}

_throttle() {
	local cur=$2 prev=$3 command= commands='%s'
	# Bash parts --flag=value into three words.
	if [[ ${COMP_WORDS[COMP_CWORD]} == = ]]; then
		cur= prev+==
	elif [[ $prev == = ]]; then
		prev=${COMP_WORDS[COMP_CWORD-2]}=
	fi
	((COMP_CWORD > 1)) && command=${COMP_WORDS[1]} commands=
	case $command in
%s	esac
}

complete -F _throttle throttle
`

// BashCompletion returns the script for bash.
func (p *Program) BashCompletion() string {
	var cases strings.Builder
	for _, c := range p.pipeLast() {
		fmt.Fprintf(&cases, "\t%s)\n", cmp.Or(c.Name, "*"))
		if c.RunsProgram {
			cases.WriteString("\t\t_throttle_program && return\n")
		}
		cases.WriteString("\t\tcase $prev:$cur in\n")
		var flags []string
		for _, f := range c.Flags() {
			flags = append(flags, "--"+f.Name)
			if f.Arg == "" {
				continue
			}
			before := []string{"--" + f.Name + "="}
			if f.Bare == "" {
				before = append(before, f.names()...)
			}
			o := f.Offer
			fmt.Fprintf(&cases, "\t\t%s:*) _throttle_offer '%s' %t ;;\n", strings.Join(before, ":* | "), strings.Join(o.Words, " "), o.Files)
		}
		o := c.Operands
		fmt.Fprintf(&cases, "\t\t*:-*) _throttle_offer '%s' false ;;\n", strings.Join(flags, " "))
		fmt.Fprintf(&cases, "\t\t*) _throttle_offer \"%s\" %t ;;\n\t\tesac\n\t\t;;\n", strings.Join(append(o.Words, "$commands"), " "), o.Files)
	}
	return fmt.Sprintf(bashScript, strings.Join(p.commandNames(), " "), &cases)
}

// zshScript works both from fpath and when sourced.
const zshScript = `#compdef throttle
# zsh completion for throttle, from: throttle completion zsh

_throttle_offer() {
	local files=$1 result=1
	shift
	compadd -- ${@:#*:} && result=0
	compadd -S '' -- ${(M)@:#*:} && result=0
	$files && _files && result=0
	return result
}

_throttle() {
	local command result=1
	local -a subcommands=(%s
	)
	if ((CURRENT == 2)); then
		[[ $PREFIX != -* ]] && _describe command subcommands && result=0
	elif ((${subcommands[(I)${(b)words[2]}:*]})); then
		command=$words[2]
		shift words
		((CURRENT--))
	fi
	case $command in
%s	esac && result=0
	return result
}

if [[ $funcstack[1] == _throttle ]]; then _throttle "$@"; else compdef _throttle throttle; fi
`

// ZshCompletion returns the script for zsh.
func (p *Program) ZshCompletion() string {
	escape := strings.NewReplacer(`'`, `'\''`, `[`, `\[`, `]`, `\]`, `:`, `\:`).Replace
	action := func(o Offer) string {
		return escape(fmt.Sprintf("{_throttle_offer %t %s}", o.Files, strings.Join(o.Words, " ")))
	}
	var described, cases strings.Builder
	for _, c := range p.pipeLast() {
		if c.Name != "" {
			fmt.Fprintf(&described, "\n\t\t'%s:%s'", c.Name, escape(c.Summary))
		}
		fmt.Fprintf(&cases, "\t%s)\n\t\t_arguments -s -S \\\n", cmp.Or(c.Name, "*"))
		for _, f := range c.Flags() {
			for _, name := range f.names() {
				// A suffix says where the value may stand: see zshcompsys(1).
				suffix, value := "=", ":"+f.Arg+":"+action(f.Offer)
				switch {
				case f.Arg == "" || f.Bare != "" && name[1] != '-':
					suffix, value = "", ""
				case f.Bare != "":
					suffix, value = "=-", ":"+value
				case name[1] != '-':
					suffix = "+"
				}
				fmt.Fprintf(&cases, "\t\t\t'*%s%s[%s]%s' \\\n", name, suffix, escape(f.Help), value)
			}
		}
		operands := "*:operand:" + action(c.Operands)
		if c.RunsProgram {
			operands = "*:::command:_normal"
		}
		fmt.Fprintf(&cases, "\t\t\t'%s'\n\t\t;;\n", operands)
	}
	return fmt.Sprintf(zshScript, &described, &cases)
}

const fishScript = `# fish completion for throttle, from: throttle completion fish

# Succeeds if the command being typed is the given one or, with none, the pipe.
function __throttle_is -a command
	set -l words (commandline -opc) ''
	contains -- $words[2] %s; or set words[2] ''
	test "$words[2]" = "$command"
end

# Completes the other program's command line that follows "--".
function __throttle_program
	set -l words (commandline -opc)
	set -l at (contains -i -- -- $words); or return
	set -e words[1..$at]
	complete -C (string join -- ' ' (string escape -- $words) (commandline -ct) | string collect; or echo '')
end

`

// FishCompletion returns the script for fish.
func (p *Program) FishCompletion() string {
	quote := func(text string) string { return "'" + strings.NewReplacer(`\`, `\\`, `'`, `\'`).Replace(text) + "'" }
	var b strings.Builder
	fmt.Fprintf(&b, fishScript, strings.Join(p.commandNames(), " "))
	line := func(condition, flag string, o Offer, description string) {
		b.WriteString("complete -c throttle -n " + quote(condition) + flag)
		b.WriteString(map[bool]string{true: " -F", false: " -f"}[o.Files])
		fmt.Fprintf(&b, " -a %s -d %s\n", quote(strings.Join(o.Words, " ")), quote(description))
	}
	for _, c := range p.All() {
		if c.Name != "" {
			line("test (count (commandline -opc)) = 1", "", Offer{[]string{c.Name}, true}, c.Summary)
		}
		condition := "__throttle_is " + c.Name
		line(condition, "", c.Operands, c.Summary)
		if c.RunsProgram {
			fmt.Fprintf(&b, "complete -c throttle -n %s -a '(__throttle_program)'\n", quote(condition))
		}
		for _, f := range c.Flags() {
			flag := " -l " + f.Name
			if f.Short != "" {
				flag += " -s " + f.Short
			}
			if f.Arg != "" && f.Bare == "" {
				flag += " -r"
			}
			line(condition, flag, f.Offer, f.Help)
		}
	}
	return b.String()
}

func (p *Program) commandNames() (names []string) {
	for _, c := range p.Commands {
		names = append(names, c.Name)
	}
	return names
}

// pipeLast puts the pipe after the commands that have names, as a case statement needs it.
func (p *Program) pipeLast() []*Command { return append(slices.Clone(p.Commands), p.Pipe) }
