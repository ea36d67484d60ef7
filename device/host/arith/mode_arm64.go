package arith

// The register is FPCR, which holds no status.
const (
	ieeeMode    floatMode = 0
	statusFlags floatMode = 0
)
