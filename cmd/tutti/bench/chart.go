package bench

import (
	"errors"
	"fmt"
	"io"
	"math"
	"slices"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/plotutil"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
	"gonum.org/v1/plot/vg/vgsvg"
)

// Draw writes an SVG of time against size, with a row for each call and a column for each rank count.
func (r Report) Draw(out io.Writer) error {
	const width, height = 11 * vg.Centimeter, 8 * vg.Centimeter
	var calls, labels []string
	var counts []int
	for _, j := range r.Jobs {
		counts, labels = appendNew(counts, j.Ranks), appendNew(labels, j.Library)
		for _, c := range j.Cells {
			calls = appendNew(calls, c.Call)
		}
	}
	if len(calls) == 0 {
		return errors.New("no cell was measured")
	}
	plot.DefaultFont.Variant = "Sans"
	panels := make([][]*plot.Plot, len(calls))
	for row, call := range calls {
		for _, ranks := range counts {
			panel, err := r.panel(call, ranks, labels)
			if err != nil {
				return err
			}
			panels[row] = append(panels[row], panel)
		}
	}
	image := vgsvg.New(width*vg.Length(len(counts)), height*vg.Length(len(calls)))
	page := draw.New(image)
	page.FillPolygon(panels[0][0].BackgroundColor, []vg.Point{page.Min, {X: page.Max.X}, page.Max, {Y: page.Max.Y}})
	const gap = 4 * vg.Millimeter
	places := plot.Align(panels, draw.Tiles{Rows: len(calls), Cols: len(counts), PadX: gap, PadY: gap, PadTop: gap, PadBottom: gap, PadLeft: gap, PadRight: gap}, page)
	for row := range panels {
		for column, panel := range panels[row] {
			panel.Draw(places[row][column])
		}
	}
	_, err := image.WriteTo(out)
	return err
}

func appendNew[T comparable](list []T, value T) []T {
	if slices.Contains(list, value) {
		return list
	}
	return append(list, value)
}

func (r Report) panel(call string, ranks int, labels []string) (*plot.Plot, error) {
	p := plot.New()
	p.Title.Text, p.X.Label.Text, p.Y.Label.Text = fmt.Sprintf("%s, %d ranks", call, ranks), "bytes", "µs a call"
	p.Legend.Top, p.Legend.Left, p.Legend.TextStyle.Font.Size = true, true, 9
	p.Add(plotter.NewGrid())
	for _, j := range r.Jobs {
		for m, mode := range modeNames {
			var points plotter.XYs
			for _, c := range j.Cells {
				if j.Ranks == ranks && c.Call == call && c.Mode == mode && c.IsRight {
					points = append(points, plotter.XY{X: float64(c.Bytes), Y: c.Microseconds})
				}
			}
			if points == nil {
				continue
			}
			line, marks, err := plotter.NewLinePoints(points)
			if err != nil {
				return nil, err
			}
			library := slices.Index(labels, j.Library)
			line.Color, line.Dashes, line.Width = plotutil.DarkColors[(library+2)%len(plotutil.DarkColors)], plotutil.Dashes(m), 1.3
			marks.Color, marks.Shape, marks.Radius = line.Color, plotutil.Shape(library), 2
			p.Add(line, marks)
			p.Legend.Add(j.Library+", "+mode, line, marks)
		}
	}
	if p.X.Min <= p.X.Max {
		p.X.Min, p.X.Max, p.Y.Min, p.Y.Max = p.X.Min/1.5, p.X.Max*1.5, math.Pow(10, math.Floor(math.Log10(p.Y.Min))), p.Y.Max*2
		p.X.Scale, p.Y.Scale = plot.LogScale{}, plot.LogScale{}
		p.X.Tick.Marker, p.Y.Tick.Marker = plot.TickerFunc(sizeTicks), plot.LogTicks{Prec: -1}
	}
	return p, nil
}

func sizeTicks(least, most float64) (ticks []plot.Tick) {
	step := 4
	if most/least > 1<<12 {
		step = 16
	}
	for size := 4; float64(size) <= most; size *= step {
		ticks = append(ticks, plot.Tick{Value: float64(size), Label: formatSize(size)})
	}
	return ticks
}
