package arith

// The register is MXCSR.
const (
	ieeeMode    floatMode = 0x1f80
	statusFlags floatMode = 0x3f
)
