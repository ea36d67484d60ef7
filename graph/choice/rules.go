package choice

import "slices"

// followRules puts first the option of the first rule that covers a call, if that is among them.
func (c *Chooser) followRules(call Call, options []Option) (_ []Option, isEdited bool) {
	input, output := call.Kind.Extent(c.machine.Ranks(), true)
	bytes := call.Bytes * uint64(max(input, output))
	for _, r := range c.Rules {
		if r.Kind != call.Kind || r.Ranks != c.machine.Ranks() || r.Nodes != c.machine.Nodes() || bytes < r.MinBytes || bytes > r.MaxBytes {
			continue
		}
		i := slices.IndexFunc(options, func(o Option) bool { return int(o.Family) == r.Algorithm && int(o.Protocol) == r.Protocol })
		if i >= 0 {
			return slices.Concat(options[i:i+1], options[:i], options[i+1:]), true
		}
		break
	}
	return options, false
}
