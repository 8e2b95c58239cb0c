package main

import (
	"github.com/throttle/throttle/linerate"
	"github.com/throttle/throttle/linerate/selector"
	"github.com/throttle/throttle/linerate/timestamp"
)

// logTrials are the pipe's modes that suit one kind of input each.
func logTrials(b *bench) []trial {
	const tokens = "100000tokens/1ms"
	logs, table := pipeInput{"logs", appLog, 10, "logfmt:user"}, pipeInput{"CSV", csvTable, 10, "csv:user"}
	return []trial{
		b.pipeTrial(table, pipeMode{"rows", "1/1ms", "--drop --key KEY", func(key string) linerate.Config {
			column := must(selector.Parse(key, ""))
			return linerate.Config{Drop: true, Table: must(selector.NewTable("", column)), Key: keyOf(column)}
		}}),
		b.pipeTrial(table, pipeMode{"costs", tokens, "--drop --cost csv:tokens", func(string) linerate.Config {
			column := must(selector.Parse("csv:tokens", ""))
			return linerate.Config{Drop: true, Table: must(selector.NewTable("", column)), Cost: column.Cost}
		}}),
		b.pipeTrial(logs, pipeMode{"patterns", "1/1ms", "--drop --key pattern", func(string) linerate.Config {
			return linerate.Config{Drop: true, Key: keyBy("pattern")}
		}}),
		b.pipeTrial(logs, pipeMode{"summaries", "1/1ms", "--drop --summary --key KEY", func(key string) linerate.Config {
			return linerate.Config{Drop: true, Summary: linerate.TextSummary, Key: keyBy(key)}
		}}),
		b.pipeTrial(logs, pipeMode{"event time, keys", "1/s", "--drop --time auto --key KEY", func(key string) linerate.Config {
			return withAutoTime(linerate.Config{Drop: true, Key: keyBy(key)})
		}}),
		b.pipeTrial(logs, pipeMode{"replay", neverReached, "--time auto --speed 1e9", func(string) linerate.Config {
			return withAutoTime(linerate.Config{Speed: 1e9})
		}}),
	}
}

func withAutoTime(c linerate.Config) linerate.Config {
	parser := must(timestamp.NewParser(nil, ""))
	c.Time, c.TimeSample = parser.Time, parser.Sample
	return c
}
