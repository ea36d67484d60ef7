#include "textflag.h"

// func currentMode() floatMode
TEXT ·currentMode(SB), NOSPLIT, $0-4
	STMXCSR ret+0(FP)
	RET

// func setMode(mode floatMode)
TEXT ·setMode(SB), NOSPLIT, $0-4
	LDMXCSR mode+0(FP)
	RET
