#include "textflag.h"

// func currentMode() floatMode
TEXT ·currentMode(SB), NOSPLIT, $0-4
	MRS  FPCR, R0
	MOVW R0, ret+0(FP)
	RET

// func setMode(mode floatMode)
TEXT ·setMode(SB), NOSPLIT, $0-4
	MOVWU mode+0(FP), R0
	MSR   R0, FPCR
	RET
