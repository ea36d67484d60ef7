// Package xmltree reads and writes the small, attribute-only XML files of NCCL.
// Reading is bounded, and every error names a line.
package xmltree

import (
	"encoding/xml"
	"errors"
	"fmt"
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Each limit is far above what a real machine needs.
const (
	usualBytes      = 2 << 20
	bytesPerElement = 64
	maxDepth        = 32
	maxValue        = 255
)

// Element is an XML element without its text and comments.
type Element struct {
	XMLName  xml.Name
	Attrs    []xml.Attr `xml:",any,attr"`
	Children []*Element `xml:",any"`
	Line     int        `xml:"-"`
}

// New returns an empty element.
func New(name string) *Element { return &Element{XMLName: xml.Name{Local: name}} }

// Name returns the element's tag.
func (e *Element) Name() string { return e.XMLName.Local }

// Add appends a new child and returns it.
func (e *Element) Add(name string) *Element {
	child := New(name)
	e.Children = append(e.Children, child)
	return child
}

// Set appends an attribute, unless its value prints as nothing. A bool is written as 0 or 1.
func (e *Element) Set(name string, value any) *Element {
	if on, isBool := value.(bool); isBool {
		value = 0
		if on {
			value = 1
		}
	}
	if text := fmt.Sprint(value); text != "" {
		e.Attrs = append(e.Attrs, xml.Attr{Name: xml.Name{Local: name}, Value: text})
	}
	return e
}

// All returns the children that have the given tag.
func (e *Element) All(name string) []*Element {
	var found []*Element
	for _, child := range e.Children {
		if child.Name() == name {
			found = append(found, child)
		}
	}
	return found
}

// Write writes the element as an indented document.
func (e *Element) Write(w io.Writer) error {
	text, err := xml.MarshalIndent(e, "", "  ")
	if err == nil {
		_, err = w.Write(append(text, '\n'))
	}
	return err
}

// Read parses a document whose root has the given tag. It takes UTF-8, and UTF-16 with a byte order mark.
func Read(r io.Reader, root string) (*Element, error) { return ReadUpTo(r, root, usualBytes) }

// ReadUpTo is Read with another limit of size, from which that of the elements follows.
func ReadUpTo(r io.Reader, root string, maxBytes int) (*Element, error) {
	limited := &io.LimitedReader{R: r, N: int64(maxBytes) + 1}
	decoder := xml.NewDecoder(transform.NewReader(limited, unicode.BOMOverride(unicode.UTF8.NewDecoder())))
	decoder.CharsetReader = func(_ string, decoded io.Reader) (io.Reader, error) { return decoded, nil }

	element, err := readDocument(decoder, root, maxBytes/bytesPerElement)
	var syntax *xml.SyntaxError
	switch {
	case limited.N == 0:
		err = fmt.Errorf("the file is larger than %d MiB", maxBytes>>20)
	case errors.As(err, &syntax):
		err = errors.New(syntax.Msg)
	case err == nil:
		return element, nil
	}
	line, _ := decoder.InputPos()
	return nil, fmt.Errorf("line %d: %w", line, err)
}

func readDocument(decoder *xml.Decoder, root string, maxElements int) (*Element, error) {
	document := &Element{}
	open := []*Element{document}
	for count := 0; ; {
		line, _ := decoder.InputPos()
		token, err := decoder.Token()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, err
		}
		switch token := token.(type) {
		case xml.EndElement:
			open = open[:len(open)-1]
		case xml.StartElement:
			parent := open[len(open)-1]
			if parent == document && len(document.Children) > 0 {
				return nil, fmt.Errorf("<%s> follows the end of <%s>", token.Name.Local, root)
			}
			if parent == document && token.Name.Local != root {
				return nil, fmt.Errorf("the file starts with <%s>, not <%s>", token.Name.Local, root)
			}
			count++
			if err := checkLimits(token, count, maxElements, len(open)); err != nil {
				return nil, err
			}
			child := parent.Add(token.Name.Local)
			child.Attrs, child.Line = token.Attr, line
			open = append(open, child)
		}
	}
	if len(document.Children) == 0 {
		return nil, fmt.Errorf("the file has no <%s> element", root)
	}
	return document.Children[0], nil
}

func checkLimits(start xml.StartElement, count, maxElements, depth int) error {
	if count > maxElements {
		return fmt.Errorf("the file has more than %d elements", maxElements)
	}
	if depth > maxDepth {
		return fmt.Errorf("elements are nested more than %d deep", maxDepth)
	}
	for _, attr := range start.Attr {
		if len(attr.Value) > maxValue {
			return fmt.Errorf("the value of %s is longer than %d bytes", attr.Name.Local, maxValue)
		}
	}
	return nil
}
