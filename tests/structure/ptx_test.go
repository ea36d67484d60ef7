package structure

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// instruction is one of PTX. A label is one too, with the name as its opcode.
type instruction struct {
	line   int
	opcode string
	// operands has the names and numbers, without brackets: an address is one, and a vector several.
	operands []string
	// isGuarded marks one with a predicate, and isWritten one from an asm statement.
	isGuarded, isWritten bool
}

// is reports whether the opcode has a name and all of some qualifiers, in any order.
func (in *instruction) is(name string, qualifiers ...string) bool {
	rest, isNamed := strings.CutPrefix(in.opcode, name)
	if !isNamed || rest != "" && rest[0] != '.' {
		return false
	}
	return !slices.ContainsFunc(qualifiers, func(qualifier string) bool { return !in.has(qualifier) })
}

// has reports whether the opcode has any of some qualifiers.
func (in *instruction) has(qualifiers ...string) bool {
	for part := range strings.SplitSeq(in.opcode, ".") {
		if slices.Contains(qualifiers, part) {
			return true
		}
	}
	return false
}

type function struct {
	name     string
	isKernel bool
	code     []*instruction
	// uses gives the indices of the instructions that name a register or a label.
	uses map[string][]int
}

// ptx holds a module's functions by name.
type ptx map[string]*function

var functionHead = regexp.MustCompile(`^(?:\.\w+ +)*\.(entry|func) +(?:\(.*\) *)?(\w+)`)

func parsePTX(text string) ptx {
	module, f := ptx{}, new(function)
	var pending string
	var isWritten bool
	for i, line := range strings.Split(text, "\n") {
		if strings.Contains(line, " inline asm") {
			isWritten = strings.Contains(line, "begin")
		}
		line, _, _ = strings.Cut(line, "//")
		if head := functionHead.FindStringSubmatch(line); head != nil {
			f = &function{name: head[2], isKernel: head[1] == "entry", uses: map[string][]int{}}
			module[f.name], pending = f, ""
		} else if line == "{" {
			pending = "" // the parameters
		} else if label, isLabel := strings.CutSuffix(line, ":"); isLabel {
			f.code = append(f.code, &instruction{line: i + 1, opcode: label})
		} else {
			statements := strings.Split(pending+" "+line, ";")
			pending = statements[len(statements)-1]
			for _, statement := range statements[:len(statements)-1] {
				f.add(statement, &instruction{line: i + 1, isWritten: isWritten})
			}
		}
	}
	return module
}

func (f *function) add(statement string, in *instruction) {
	words := strings.FieldsFunc(statement, func(r rune) bool { return strings.ContainsRune(" \t,{}[]()", r) })
	if len(words) == 0 || words[0][0] == '.' {
		return
	}
	if in.isGuarded = words[0][0] == '@'; in.isGuarded {
		words = words[1:]
	}
	in.opcode, in.operands = words[0], words[1:]
	for _, operand := range in.operands {
		f.uses[operand] = append(f.uses[operand], len(f.code))
	}
	f.code = append(f.code, in)
}

// reach returns a function and all that it calls, however indirectly.
func (m ptx) reach(f *function) []*function {
	all := []*function{f}
	for i := 0; i < len(all); i++ {
		for name, callee := range m {
			if len(all[i].uses[name]) > 0 && !slices.Contains(all, callee) {
				all = append(all, callee)
			}
		}
	}
	return all
}

// predecessors returns the instructions that can run just before one. -1 is the function's entry.
func (f *function) predecessors(i int) []int {
	branches := slices.Clone(f.uses[f.code[i].opcode])
	if i > 0 {
		if above := f.code[i-1]; !above.isGuarded && (above.is("bra") || above.is("ret") || above.is("trap")) {
			return branches
		}
	}
	return append(branches, i-1)
}

// comparands returns all with which the 64 bits that an instruction loads are tested for equality.
func (f *function) comparands(load *instruction) (others []string) {
	for _, i := range f.uses[load.operands[0]] {
		if in := f.code[i]; in.is("setp") && in.has("eq", "ne") && in.has("s64", "u64", "b64") {
			others = append(others, slices.DeleteFunc(slices.Clone(in.operands[1:]), func(o string) bool { return o == load.operands[0] })...)
		}
	}
	return others
}

// origin spells out how an operand gets its value, through moves, added constants and loads of parameters. It gives "?" for all else.
func (f *function) origin(operand string, offset int) string {
	operand, added, _ := strings.Cut(operand, "+")
	constant, _ := strconv.Atoi(added)
	offset += constant
	if operand[0] != '%' {
		return fmt.Sprintf("%s%+d", operand, offset)
	}
	origin := "?"
	for _, i := range f.uses[operand] {
		switch in := f.code[i]; {
		case in.operands[0] != operand || in.is("st") || in.is("red"):
		case origin == "?" && (in.is("mov") || in.is("cvta")):
			origin = f.origin(in.operands[1], offset)
		case origin == "?" && in.is("add") && in.operands[2][0] != '%':
			origin = f.origin(in.operands[1]+"+"+in.operands[2], offset)
		case origin == "?" && in.is("ld", "param"):
			origin = fmt.Sprintf("[%s]%+d", f.origin(in.operands[len(in.operands)-1], 0), offset)
		default:
			return "?"
		}
	}
	return origin
}
