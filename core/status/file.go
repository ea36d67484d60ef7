package status

// A call that runs an algorithm file has a mark in place of its root, which the file fixes. Ranks that
// choose differently therefore disagree.
const firstMark, marks = 1 << 16, 15 << 16

// MarkFile notes that the call runs the file with a digest.
func (s *Signature) MarkFile(digest uint64) { s.Root = firstMark + int(digest%marks) }

// RunsFile reports whether Root is such a mark.
func (s Signature) RunsFile() bool { return s.Root >= firstMark }
