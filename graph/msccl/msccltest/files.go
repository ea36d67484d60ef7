// Package msccltest finds, makes, spoils and runs algorithm files for tests. It shares no logic with package msccl.
package msccltest

import (
	"embed"
	"encoding/xml"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"tutti/core/coll"
)

//go:embed testdata
var own embed.FS

// Own returns the text of ring, pairs or shift, which are for three ranks.
func Own(name string) string {
	text, _ := own.ReadFile("testdata/" + name + ".xml")
	return string(text)
}

// WrongName is the name of the one public file that is wrong.
const WrongName = "tools-ar_1.xml"

// Public lists the files in a directory, but for the wrong one.
func Public(directory string) []string {
	paths, _ := filepath.Glob(filepath.Join(directory, "*.xml"))
	return slices.DeleteFunc(paths, func(path string) bool { return filepath.Base(path) == WrongName })
}

// Algo is a file, unchecked.
type Algo struct {
	XMLName    xml.Name `xml:"algo"`
	Protocol   string   `xml:"proto,attr"`
	Chunks     int      `xml:"nchunksperloop,attr"`
	Ranks      int      `xml:"ngpus,attr"`
	Coll       string   `xml:"coll,attr"`
	InPlace    int      `xml:"inplace,attr"`
	OutOfPlace int      `xml:"outofplace,attr"`
	GPUs       []GPU    `xml:"gpu"`
}

// GPU is a gpu element.
type GPU struct {
	ID      int     `xml:"id,attr"`
	Inputs  int     `xml:"i_chunks,attr"`
	Outputs int     `xml:"o_chunks,attr"`
	Scratch int     `xml:"s_chunks,attr"`
	Blocks  []Block `xml:"tb"`
}

// Block is a tb element.
type Block struct {
	ID      int    `xml:"id,attr"`
	Send    int    `xml:"send,attr"`
	Recv    int    `xml:"recv,attr"`
	Channel int    `xml:"chan,attr"`
	Steps   []Step `xml:"step"`
}

// Step is a step element.
type Step struct {
	Index     int    `xml:"s,attr"`
	Type      string `xml:"type,attr"`
	SrcBuffer string `xml:"srcbuf,attr"`
	SrcOffset int    `xml:"srcoff,attr"`
	DstBuffer string `xml:"dstbuf,attr"`
	DstOffset int    `xml:"dstoff,attr"`
	Count     int    `xml:"cnt,attr"`
	DepID     int    `xml:"depid,attr"`
	DepStep   int    `xml:"deps,attr"`
	HasDep    int    `xml:"hasdep,attr"`
}

// Parse reads a file that is known to be well formed.
func Parse(text string) (a Algo) {
	if err := xml.Unmarshal([]byte(text), &a); err != nil {
		panic(err)
	}
	return a
}

func (a Algo) String() string {
	text, _ := xml.MarshalIndent(a, "", " ")
	return string(text)
}

// Kind returns the file's collective, or false for a custom one.
func (a Algo) Kind() (coll.Kind, bool) {
	for kind := range coll.Collectives {
		if strings.EqualFold(kind.String(), strings.ReplaceAll(a.Coll, "_", "")) {
			return kind, true
		}
	}
	return 0, false
}

var (
	attribute = regexp.MustCompile(`(\w+)="([^"]*)"`)
	words     = map[string][]string{
		"type": {"s", "r", "rcs", "rrc", "rrs", "rrcs", "cpy", "re", "nop"}, "srcbuf": {"i", "o", "s"}, "dstbuf": {"i", "o", "s"},
		"proto": {"LL", "LL128", "Simple"}, "coll": {"allreduce", "allgather", "reducescatter", "alltoall"},
	}
)

// Mutate changes a file that has an element a line: it drops a step, swaps two, or alters an attribute.
func Mutate(random *rand.Rand, text string) (mutant, change string) {
	lines := strings.Split(text, "\n")
	for {
		i := random.IntN(len(lines) - 1)
		if random.IntN(40) == 0 {
			i = slices.IndexFunc(lines, func(line string) bool { return strings.Contains(line, "<algo") })
		}
		found, isStep := attribute.FindAllStringSubmatch(lines[i], -1), strings.Contains(lines[i], "<step")
		switch dice := random.IntN(8); {
		case found == nil:
			continue
		case dice == 0 && isStep:
			lines[i], change = attribute.ReplaceAllStringFunc(lines[i], toNop), "does nothing"
		case dice == 1 && isStep && strings.Contains(lines[i+1], "<step"):
			next := attribute.FindString(lines[i+1])
			lines[i], lines[i+1] = strings.Replace(lines[i+1], next, found[0][0], 1), strings.Replace(lines[i], found[0][0], next, 1)
			change = "is swapped with the next"
		default:
			old := found[random.IntN(len(found))]
			number, _ := strconv.Atoi(old[2])
			value := fmt.Sprint([]int{number - 1, number + 1, 0, -1, random.IntN(8)}[random.IntN(5)])
			if choices := words[old[1]]; choices != nil {
				value = choices[random.IntN(len(choices))]
			}
			change = fmt.Sprintf("%s=%q", old[1], value)
			lines[i] = strings.Replace(lines[i], " "+old[0], " "+change, 1)
		}
		if mutant = strings.Join(lines, "\n"); mutant != text {
			return mutant, fmt.Sprintf("line %d %s", i+1, change)
		}
	}
}

func toNop(attribute string) string {
	if strings.HasPrefix(attribute, "type=") {
		return `type="nop"`
	}
	return attribute
}
