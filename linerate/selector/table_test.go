package selector

import (
	"encoding/csv"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// columnOf returns the keys of the rows that are not empty.
func columnOf(t testing.TB, spec, separator, text string) (keys []string, err error) {
	s := mustParse(t, spec, separator)
	table, err := NewTable(separator, s)
	if err != nil {
		return nil, err
	}
	end, err := table.ReadHeader([]byte(text))
	if err != nil {
		return nil, err
	}
	for rest := []byte(text[end:]); len(rest) > 0; {
		size, err := table.RowSize(rest, true)
		if err != nil {
			return nil, err
		}
		if !table.IsEmpty(rest[:size]) {
			keys = append(keys, keyOrNone(s.Select(rest[:size])))
		}
		rest = rest[size:]
	}
	return keys, nil
}

func TestTablesAsPeopleSaveThem(t *testing.T) {
	const clean = "note,user,n\n\"a, b\",ann,1\n\"two\nlines\",\"bob \"\"b\"\"\",2\n5\" disk,cy,3\n"
	want := []string{"ann", `bob "b"`, "cy"}
	for name, text := range map[string]string{
		"clean":            clean,
		"no last newline":  strings.TrimSuffix(clean, "\n"),
		"Windows":          "\uFEFF" + strings.ReplaceAll(clean, "\n", "\r\n"),
		"quoted header":    "\uFEFF" + strings.Replace(clean, "note,user", `"a, note","user"`, 1),
		"semicolons":       strings.ReplaceAll(clean, ",", ";"),
		"decimal commas":   "note;user;n\n1,5;ann;1,5\n2,5;\"bob \"\"b\"\"\";2,5\n3,5;cy;3,5\n",
		"tabs":             strings.ReplaceAll(clean, ",", "\t"),
		"sep line":         "sep=;\n" + strings.ReplaceAll(clean, ",", ";"),
		"bars":             strings.ReplaceAll(clean, ",", "|"),
		"odd sep line":     "\uFEFF\"SEP=^\"\r\n" + strings.ReplaceAll(clean, ",", "^"),
		"title, no gap":    "Users, by month\n" + clean,
		"title, decimals":  "Users, by month\nnote;user;n\n1,5;ann;1,5\n2,5;\"bob \"\"b\"\"\";2,5\n3,5;cy;3,5\n",
		"ragged":           "Title\nnote,user\na,ann\nb,\"bob \"\"b\"\"\",x,y\nc,cy,x,y\n",
		"wider than names": "note;user\n1,5;ann;x\n2,5;\"bob \"\"b\"\"\";x\n3,5;cy;x\n",
		"unnamed index":    ",user\n0,ann\n1,\"bob \"\"b\"\"\"\n2,cy\n",
		"tabs, no quoting": "note\tuser\n\"a\tann\n\"b\" c\tbob \"b\"\n\"d\tcy\n",
		"title":            "Users, by month\n\n" + clean,
		"padded title":     "user,,\nExported,today,\n,,\n" + clean,
		"empty rows":       "\n" + strings.Replace(clean, "n\n", "n\n\n,,\n\"\",\"\", \n", 1) + ",,\n\n",
		"padded names":     strings.Replace(clean, "user", "  USER\u00a0", 1),
		"padded quotes":    strings.Replace(clean, `,"bob`, `, "bob`, 1),
		"trailing commas":  "note,user,n\na,ann,1,\nb,\"bob \"\"b\"\"\",2,\nc,cy,3,\n",
	} {
		for _, spec := range []string{"csv:user", "CSV: User", "csv:2", "field:2"} {
			if got, err := columnOf(t, spec, "", text); err != nil || !slices.Equal(got, want) {
				t.Errorf("%s, %s: got %q, %v", name, spec, got, err)
			}
		}
	}
}

func TestTableEdges(t *testing.T) {
	for _, tt := range []struct{ spec, separator, text, want string }{
		{"csv:a", "", "a,b\n", ""},
		{"csv:a", "", "\n\n", ""},
		{"csv:url", "", "url\nx\ny;z\nw\n", "x|y;z|w"},
		{"csv:1", "", "url\nx;y\nz\nw\n", "x;y|z|w"},
		{"csv:b", "|", "a|b\n1,2|3\n4\n", "3|" + none},
		{"csv:2026", "", "2025,2026\n1,2\n", "2"},
		{"csv:ID", "", "id,ID\n1,2\n", "2"},
		{"csv:b", "", "a,b\n1,x\n2, x\n3,X\n", "x| x|X"},
		{"csv:b", "", "a,b\n1, \"x\ny\"\n2,z\n", "x\ny|z"},
		{"csv:b", "", "a,b\n\"5\" \"disk,x\n2,z\n", "x|z"},
		{"csv:usr", "", "Title\nid;user\n1;2\n", `there is no column "usr"; the header has "id", "user"`},
		{"csv:3", "", "id,user\n1,2\n", `there is no column "3"`},
		{"csv:a", "", "a,b,a\n1,2,3\n", "columns 1 and 3"},
		{"csv:1", "", "a,b;c\n1,2;3\n", "could separate"},
		{"csv:a", "", "a,b\n\"1,2\n3,\"x\"\n", "not closed"},
		{"csv:a", "::", "a::b\n", "one ASCII character"},
	} {
		keys, err := columnOf(t, tt.spec, tt.separator, tt.text)
		if got := strings.Join(keys, "|"); err == nil && got != tt.want || err != nil && (tt.want == "" || !strings.Contains(err.Error(), tt.want)) {
			t.Errorf("%s of %q is %q, %v; want %q", tt.spec, tt.text, got, err, tt.want)
		}
	}
}

func TestAGuessedHeaderIsNamed(t *testing.T) {
	for _, tt := range []struct{ spec, text, want string }{
		{"csv:1", "name\nDoe, Ann\nRoe, Bob\n", `"Doe", "Ann" under 1`},
		{"csv:1", "Report\nMarch\n\na,b\n1,2\n", `"a", "b" under 2`},
		{"csv:1", "Users, by month\nuser,city,land\nann,Rome,Italy\n", `"Users", "by month" under 0`},
		{"csv:name", "name\nDoe, Ann\nRoe, Bob\n", ""},
		{"csv:a", "Report\na,b\n1,2\n", ""},
		{"csv:1", "\na,b\n1,2\n3,4,5\n", ""},
		{"csv:1", "sep=;\na;b\n1;2\n", ""},
	} {
		table, _ := NewTable("", mustParse(t, tt.spec, ""))
		var got string
		table.OnGuess = func(header string, title int) { got = header + " under " + strconv.Itoa(title) }
		if _, err := table.ReadHeader([]byte(tt.text)); err != nil || got != tt.want {
			t.Errorf("%s of %q: told %q, %v; want %q", tt.spec, tt.text, got, err, tt.want)
		}
	}
}

func TestARowThatSpellsTheColumnBetterIsNamed(t *testing.T) {
	for text, want := range map[string]string{
		"User;ann\nid;user\n1;a\n":   `"User", "ann" or "id", "user"`,
		"User,role\nann,admin\n":     "",
		"user,role\nann,user\n":      "",
		"User,,\nid,user,n\n1,a,2\n": "",
	} {
		table, _ := NewTable("", mustParse(t, "csv:user", ""))
		var got string
		table.OnRival = func(header, rival string) { got = header + " or " + rival }
		if _, err := table.ReadHeader([]byte(text)); err != nil || got != want {
			t.Errorf("%q: told %q, %v; want %q", text, got, err, want)
		}
	}
}

func FuzzTableAgreesWithEncodingCSV(f *testing.F) {
	f.Add("1,\"a,\"\"\r\nb\",3\n\"\",x,\n", uint8(1))
	f.Add("Title;\n\"a\" b,c\"\n \"d\n", uint8(0))
	f.Fuzz(func(t *testing.T, rows string, index uint8) {
		_, _ = columnOf(t, "csv:1", "", rows) // any text may be refused, but none may crash us

		index %= 3
		reader := csv.NewReader(strings.NewReader(rows))
		reader.FieldsPerRecord = 3
		records, err := reader.ReadAll()
		if err != nil || strings.ContainsAny(rows, "\x00\uFEFF") || strings.Contains(rows, "\r\r") {
			return
		}
		var want []string
		for _, record := range records {
			if strings.Trim(strings.Join(record, ""), " \t\r\n") != "" {
				want = append(want, record[index])
			}
		}
		got, err := columnOf(t, "csv:c"+strconv.Itoa(int(index)), ",", "c0,c1,c2\n"+rows)
		if err != nil || !slices.Equal(got, want) {
			t.Errorf("got %q, %v; want %q", got, err, want)
		}
	})
}
