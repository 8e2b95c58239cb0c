// Throttle holds lines, bytes or datagrams to a rate. Run throttle --help.
package main

import (
	"fmt"
	"os"

	_ "github.com/throttle/throttle/cmd/throttle/internal/prefault"
)

func main() {
	exit(run(os.Args[1:]))
}

func run(args []string) error {
	if len(args) == 0 {
		return usagef("no limit given").hint("try: seq 10 | throttle --rate 5/s; throttle --help says more")
	}
	if args[0] == "help" {
		args = append(args[1:], "--help")
	}
	c := &pipeCommand
	if named := findCommand(args[0]); named != nil {
		c, args = named, args[1:]
	}
	o, operands, err := parseFlags(c, args)
	switch {
	case err != nil:
		return err
	case o.help:
		_, err = fmt.Print(c.help())
	case o.version:
		_, err = fmt.Println("throttle", version())
	default:
		err = c.run(o, operands)
	}
	return err
}
