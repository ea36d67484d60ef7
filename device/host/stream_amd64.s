#include "textflag.h"

// func streamLines(dst, src []byte) int
TEXT ·streamLines(SB), NOSPLIT, $0-56
	MOVQ dst_base+0(FP), DI
	MOVQ dst_len+8(FP), CX
	MOVQ src_base+24(FP), SI
	ANDQ $-64, CX
	MOVQ CX, ret+48(FP)
	JZ   done
	XORL AX, AX

line:
	MOVOU  (SI)(AX*1), X0
	MOVOU  16(SI)(AX*1), X1
	MOVOU  32(SI)(AX*1), X2
	MOVOU  48(SI)(AX*1), X3
	MOVNTO X0, (DI)(AX*1)
	MOVNTO X1, 16(DI)(AX*1)
	MOVNTO X2, 32(DI)(AX*1)
	MOVNTO X3, 48(DI)(AX*1)
	ADDQ   $64, AX
	CMPQ   AX, CX
	JB     line

	// The flag must not pass the data.
	SFENCE

done:
	RET
