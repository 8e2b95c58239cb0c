package main

import (
	"cmp"
	"fmt"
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

func bashCompletion() string {
	var cases strings.Builder
	for _, c := range pipeLast() {
		fmt.Fprintf(&cases, "\t%s)\n\t\tcase $prev:$cur in\n", cmp.Or(c.name, "*"))
		var flags []string
		for _, f := range c.flags() {
			flags = append(flags, "--"+f.name)
			if f.arg == "" {
				continue
			}
			before := []string{"--" + f.name + "="}
			if f.bare == "" {
				before = append(before, f.names()...)
			}
			o := f.offer(c)
			fmt.Fprintf(&cases, "\t\t%s:*) _throttle_offer '%s' %t ;;\n", strings.Join(before, ":* | "), strings.Join(o.words, " "), o.files)
		}
		o := c.offer()
		fmt.Fprintf(&cases, "\t\t*:-*) _throttle_offer '%s' false ;;\n", strings.Join(flags, " "))
		fmt.Fprintf(&cases, "\t\t*) _throttle_offer \"%s\" %t ;;\n\t\tesac\n\t\t;;\n", strings.Join(append(o.words, "$commands"), " "), o.files)
	}
	return fmt.Sprintf(bashScript, strings.Join(commandNames(), " "), &cases)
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
	local -a commands=(%s
	)
	if ((CURRENT == 2)); then
		[[ $PREFIX != -* ]] && _describe command commands && result=0
	elif ((${commands[(I)${(b)words[2]}:*]})); then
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

func zshCompletion() string {
	escape := strings.NewReplacer(`'`, `'\''`, `[`, `\[`, `]`, `\]`, `:`, `\:`).Replace
	action := func(o offer) string {
		return escape(fmt.Sprintf("{_throttle_offer %t %s}", o.files, strings.Join(o.words, " ")))
	}
	var described, cases strings.Builder
	for _, c := range pipeLast() {
		if c.name != "" {
			fmt.Fprintf(&described, "\n\t\t'%s:%s'", c.name, escape(c.summary))
		}
		fmt.Fprintf(&cases, "\t%s)\n\t\t_arguments -s -S \\\n", cmp.Or(c.name, "*"))
		for _, f := range c.flags() {
			for _, name := range f.names() {
				// A suffix says where the value may stand: see zshcompsys(1).
				suffix, value := "=", ":"+f.arg+":"+action(f.offer(c))
				switch {
				case f.arg == "" || f.bare != "" && name[1] != '-':
					suffix, value = "", ""
				case f.bare != "":
					suffix, value = "=-", ":"+value
				case name[1] != '-':
					suffix = "+"
				}
				fmt.Fprintf(&cases, "\t\t\t'*%s%s[%s]%s' \\\n", name, suffix, escape(f.helpLine()), value)
			}
		}
		operands := "*:operand:" + action(c.offer())
		if c.runsProgram {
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

`

func fishCompletion() string {
	quote := func(text string) string { return "'" + strings.NewReplacer(`\`, `\\`, `'`, `\'`).Replace(text) + "'" }
	var b strings.Builder
	fmt.Fprintf(&b, fishScript, strings.Join(commandNames(), " "))
	line := func(condition, flag string, o offer, description string) {
		b.WriteString("complete -c throttle -n " + quote(condition) + flag)
		b.WriteString(map[bool]string{true: " -F", false: " -f"}[o.files])
		fmt.Fprintf(&b, " -a %s -d %s\n", quote(strings.Join(o.words, " ")), quote(description))
	}
	for _, c := range commands {
		if c.name != "" {
			line("test (count (commandline -opc)) = 1", "", offer{[]string{c.name}, true}, c.summary)
		}
		condition := "__throttle_is " + c.name
		line(condition, "", c.offer(), c.summary)
		for _, f := range c.flags() {
			flag := " -l " + f.name
			if f.short != "" {
				flag += " -s " + f.short
			}
			if f.arg != "" && f.bare == "" {
				flag += " -r"
			}
			line(condition, flag, f.offer(c), f.helpLine())
		}
	}
	return b.String()
}
