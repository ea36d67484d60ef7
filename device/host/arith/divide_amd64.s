#include "textflag.h"
#include "vector_amd64.h"

// Bytes are divided in float32, and 32-bit integers in float64. A quotient that is not whole is at least
// one part in the dividend away from the next integer, far more than the rounding error, so truncating
// it is exact. A divisor too large to convert exactly gives zero either way.

// func divideAVX2(data []byte, t coll.Type, divisor int)
TEXT ·divideAVX2(SB), NOSPLIT, $0-40
	MOVQ         data_base+0(FP), DI
	MOVQ         data_len+8(FP), CX
	VPXOR        X0, X0, X0
	VCVTSI2SSQ   divisor+32(FP), X0, X8
	VBROADCASTSS X8, Y8
	VCVTSI2SDQ   divisor+32(FP), X0, X9
	VBROADCASTSD X9, Y9
	MOVBLZX      t+24(FP), AX
	DISPATCH

SPLAT32(sign32, 0x80000000)
SPLAT(twoTo31, 0x41e0000000000000)

// The steps leave the quotients of the 16 bytes at DI in X0.

#define DIVIDE_EIGHT(EXTEND, at, y) \
	EXTEND     at(DI), y; \
	VCVTDQ2PS  y, y; \
	VDIVPS     Y8, y, y; \
	VCVTTPS2DQ y, y

// With a divisor of 2 or more, an unsigned quotient too survives the signed packing.
#define DIVIDE_BYTES(EXTEND) \
	DIVIDE_EIGHT(EXTEND, 0, Y0); \
	DIVIDE_EIGHT(EXTEND, 8, Y1); \
	VPACKSSDW    Y1, Y0, Y0; \
	VEXTRACTI128 $1, Y0, X1; \
	VPACKSSWB    X1, X0, X0; \
	VPSHUFD      $0xd8, X0, X0

#define WIDEN_SIGNED VCVTDQ2PD (DI), Y0

#define WIDEN_UNSIGNED \
	VMOVDQU   (DI), X0; \
	VPXOR     sign32<>(SB), X0, X0; \
	VCVTDQ2PD X0, Y0; \
	VADDPD    twoTo31<>(SB), Y0, Y0

#define DIVIDE_WORDS(WIDEN) \
	WIDEN; \
	VDIVPD      Y9, Y0, Y0; \
	VCVTTPD2DQY Y0, X0

#define DIVISION(STEP, WIDEN) \
loop: \
	STEP(WIDEN); \
	VMOVDQU X0, (DI); \
	ADDQ    $16, DI; \
	SUBQ    $16, CX; \
	JGT     loop; \
	VZEROUPPER; \
	RET

KERNEL(0, divideInt8); DIVISION(DIVIDE_BYTES, VPMOVSXBD)
KERNEL(1, divideUint8); DIVISION(DIVIDE_BYTES, VPMOVZXBD)
KERNEL(2, divideInt32); DIVISION(DIVIDE_WORDS, WIDEN_SIGNED)
KERNEL(3, divideUint32); DIVISION(DIVIDE_WORDS, WIDEN_UNSIGNED)
GLOBL kernels<>(SB), RODATA, $(8*4)
