#include "textflag.h"

// func Publish(word *atomic.Uint64, value uint64)
TEXT ·Publish(SB), NOSPLIT, $0-16
	MOVQ word+0(FP), AX
	MOVQ value+8(FP), BX
	MOVQ BX, (AX)
	RET
