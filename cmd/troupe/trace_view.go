package main

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/urfave/cli/v2"

	"github.com/troupe/troupe/bus"
	"github.com/troupe/troupe/internal/trace"
)

const (
	defaultDiagram = 200
	maxDiagram     = 10_000
	// mermaidLimit is the default of Mermaid's maxTextSize.
	mermaidLimit = 50_000
)

// traceView is where the chosen events go.
type traceView struct {
	show       func(*bus.Event) error
	showWrite  func(*trace.Pursuit) error
	flush, end func() error
}

func (o *traceOptions) view(c *cli.Context) (*traceView, error) {
	out := bufio.NewWriterSize(c.App.Writer, 64<<10)
	v := &traceView{flush: out.Flush, end: out.Flush}
	v.showWrite = func(pursuit *trace.Pursuit) error {
		for _, note := range pursuit.Notes() {
			fmt.Fprintln(c.App.ErrWriter, note)
		}
		for _, step := range pursuit.Steps() {
			if err := v.show(step); err != nil {
				return err
			}
		}
		return nil
	}
	switch {
	case o.json:
		v.show = func(event *bus.Event) error { return writeJSON(out, event) }
	case o.diagram || o.mermaid:
		o.draw(c, v)
	case o.save != "":
		return v, o.saveTo(c, v, out)
	default:
		v.show = func(event *bus.Event) error { return trace.WriteLine(out, event) }
		v.showWrite = func(pursuit *trace.Pursuit) error {
			_, err := out.WriteString(pursuit.Report())
			return err
		}
	}
	return v, nil
}

func (o *traceOptions) draw(c *cli.Context, v *traceView) {
	var diagram trace.Diagram
	v.show = func(event *bus.Event) error {
		diagram.Add(event)
		return nil
	}
	v.end = func() error {
		draw := diagram.Text
		if o.mermaid {
			draw = diagram.Mermaid
		}
		text := draw()
		if text == "" {
			warn(c, "there are no events to draw")
		} else if o.mermaid && len(text) > mermaidLimit {
			warn(c, fmt.Sprintf("Mermaid draws no more than %d characters unless its maxTextSize is raised; lower --count", mermaidLimit))
		}
		_, err := fmt.Fprint(c.App.Writer, text)
		return err
	}
}

func (o *traceOptions) saveTo(c *cli.Context, v *traceView, out *bufio.Writer) error {
	file, err := os.OpenFile(o.save, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("%s exists already; remove it, or give --save another name", o.save)
	} else if err != nil {
		return err
	}
	out.Reset(file)
	var saved, missed int64
	writer := trace.NewWriter(out)
	v.show = func(event *bus.Event) error {
		if err := writer.Write(event); err != nil {
			return fmt.Errorf("%s: %w", o.save, err)
		}
		if event.Missed != nil {
			missed += event.Missed.Count
		} else {
			saved++
		}
		return nil
	}
	v.end = func() error {
		if err := cmp.Or(out.Flush(), file.Close()); err != nil {
			return err
		}
		fmt.Fprintf(c.App.ErrWriter, "Saved %s in %s.\n", counted(saved, "event"), printable(o.save))
		if missed > 0 {
			warn(c, fmt.Sprintf("the trace missed %s, and the file says where", counted(missed, "event")))
		}
		return nil
	}
	return nil
}
