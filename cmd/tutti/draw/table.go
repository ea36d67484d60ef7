package draw

import (
	"fmt"

	pretty "github.com/jedib0t/go-pretty/v6/table"
)

// Table lays out rows, of which the first is the header. Control characters in a cell do not reach the terminal.
func Table(rows [][]any) string {
	t := pretty.NewWriter()
	for _, row := range rows {
		cells := make(pretty.Row, len(row))
		for i, cell := range row {
			cells[i] = printable(fmt.Sprint(cell))
		}
		t.AppendRow(cells)
	}
	t.Style().Options, t.Style().Box.PaddingRight = pretty.OptionsNoBordersAndSeparators, " "
	t.SuppressTrailingSpaces()
	return t.Render() + "\n"
}
