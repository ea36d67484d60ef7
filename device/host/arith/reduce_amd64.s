#include "go_asm.h"
#include "textflag.h"
#include "vector_amd64.h"

// One loop, REDUCTION, serves every type. It keeps a chunk of accumulators in Y0-Y3 while it visits the
// sources, so each byte is read or written once. Operands pass through Y4-Y7, a source's scale is in Y8,
// and the steps that REDUCTION is given may overwrite Y9-Y11.

#define DST      DI
#define SOURCES  R8
#define BEYOND   R9  // the end of the sources
#define OFFSET   R10 // of the chunk, within each source
#define LIMIT    R11 // where OFFSET stops
#define SOURCE   BX
#define OPERATOR CX
#define IS_SUM   DX

// The values of coll.Op. Min is the one above Max.
#define OP_SUM  $0
#define OP_PROD $1
#define OP_MAX  $2

// func reduceAVX2(dst []byte, sources []Source, offset int, t coll.Type, op coll.Op)
TEXT ·reduceAVX2(SB), NOSPLIT, $0-58
	MOVQ    dst_base+0(FP), DST
	MOVQ    sources_base+24(FP), SOURCES
	MOVQ    sources_len+32(FP), BEYOND
	IMULQ   $Source__size, BEYOND
	ADDQ    SOURCES, BEYOND
	MOVQ    offset+48(FP), OFFSET
	MOVQ    dst_len+8(FP), LIMIT
	ADDQ    OFFSET, LIMIT
	MOVBLZX op+57(FP), OPERATOR
	CMPL    OPERATOR, OP_SUM
	SETEQ   IS_SUM
	MOVBLZX t+56(FP), AX
	DISPATCH

SPLAT(lowBytes, 0x00ff00ff00ff00ff)
SPLAT(sign64, 0x8000000000000000)
SPLAT(nan64, const_float64NaN)
SPLAT32(nan32, const_float32NaN)
SPLAT32(exponent32, const_float32Infinity)
SPLAT32(highHalves, 0xffff0000)
SPLAT32(one, 1)
SPLAT32(belowHalfBfloat16, 0x7fff)
SPLAT32(nanBfloat16, 0x7fff0000)
SPLAT32(signFloat8, 0x80)
SPLAT32(nanFloat8, 0x7f)
SPLAT32(largestE4M3, 0x43e00000)  // 448
SPLAT32(largestE5M2, 0x47600000)  // 57344
SPLAT32(normalE4M3, 0x3c800000)   // 2^-6, the smallest normal value
SPLAT32(normalE5M2, 0x38800000)   // 2^-14
SPLAT32(gapE4M3, 20<<23)          // the fraction bits that float32 has more, as an exponent
SPLAT32(gapE5M2, 21<<23)
SPLAT32(rebiasE4M3, 0x43800000)   // 2^8, the ratio of float16's bias to e4m3's
SPLAT(fieldsE4M3, 0xbf80bf80bf80bf80) // e4m3's bits within a float16
SPLAT(nanE4M3, 0x3f803f803f803f80)

// Folds: acc = acc op x, leaving x as it is.

#define ADD8(x, acc)   VPADDB x, acc, acc
#define MAXI8(x, acc)  VPMAXSB x, acc, acc
#define MINI8(x, acc)  VPMINSB x, acc, acc
#define MAXU8(x, acc)  VPMAXUB x, acc, acc
#define MINU8(x, acc)  VPMINUB x, acc, acc
#define ADD32(x, acc)  VPADDD x, acc, acc
#define MUL32(x, acc)  VPMULLD x, acc, acc
#define MAXI32(x, acc) VPMAXSD x, acc, acc
#define MINI32(x, acc) VPMINSD x, acc, acc
#define MAXU32(x, acc) VPMAXUD x, acc, acc
#define MINU32(x, acc) VPMINUD x, acc, acc
#define ADD64(x, acc)  VPADDQ x, acc, acc
#define ADDF32(x, acc) VADDPS x, acc, acc
#define MULF32(x, acc) VMULPS x, acc, acc
#define ADDF64(x, acc) VADDPD x, acc, acc
#define MULF64(x, acc) VMULPD x, acc, acc

// The odd and the even bytes are multiplied apart, as words.
#define MUL8(x, acc) \
	VMOVDQU lowBytes<>(SB), Y11; \
	VPSRLW  $8, x, Y9; \
	VPANDN  acc, Y11, Y10; \
	VPMULLW Y9, Y10, Y10; \
	VPMULLW x, acc, acc; \
	VPAND   Y11, acc, acc; \
	VPOR    Y10, acc, acc

// low*low + (high*low + low*high)<<32
#define MUL64(x, acc) \
	VPSRLQ   $32, x, Y9; \
	VPSRLQ   $32, acc, Y10; \
	VPMULUDQ acc, Y9, Y9; \
	VPMULUDQ x, Y10, Y10; \
	VPADDQ   Y9, Y10, Y9; \
	VPSLLQ   $32, Y9, Y9; \
	VPMULUDQ x, acc, acc; \
	VPADDQ   Y9, acc, acc

// These take x where a < b.
#define TAKE_I64(a, b, x, acc) \
	VPCMPGTQ  a, b, Y9; \
	VBLENDVPD Y9, x, acc, acc

#define TAKE_U64(a, b, x, acc) \
	VPXOR sign64<>(SB), a, Y9; \
	VPXOR sign64<>(SB), b, Y10; \
	TAKE_I64(Y9, Y10, x, acc)

#define MAXI64(x, acc) TAKE_I64(acc, x, x, acc)
#define MINI64(x, acc) TAKE_I64(x, acc, x, acc)
#define MAXU64(x, acc) TAKE_U64(acc, x, x, acc)
#define MINU64(x, acc) TAKE_U64(x, acc, x, acc)

// Predicates of VCMPPS and VCMPPD.
#define EQUAL     $0
#define UNORDERED $3
#define UNEQUAL   $4

// PICK gives its first operand, Y9, on a tie or a NaN. Y9 is x unless that is NaN, so a NaN never wins
// over a number. On a tie JOIN combines the bits of both, which orders -0 below +0.
#define EXTREME(COMPARE, PICK, predicate, MASK, JOIN, x, acc) \
	COMPARE   UNORDERED, x, x, Y9; \
	VBLENDVPS Y9, acc, x, Y9; \
	COMPARE   predicate, x, acc, Y10; \
	MASK      acc, Y10, Y10; \
	PICK      Y9, acc, acc; \
	JOIN      Y10, acc, acc

#define MAXF32(x, acc) EXTREME(VCMPPS, VMAXPS, UNEQUAL, VORPS, VANDPS, x, acc)
#define MINF32(x, acc) EXTREME(VCMPPS, VMINPS, EQUAL, VANDPS, VORPS, x, acc)
#define MAXF64(x, acc) EXTREME(VCMPPD, VMAXPD, UNEQUAL, VORPD, VANDPD, x, acc)
#define MINF64(x, acc) EXTREME(VCMPPD, VMINPD, EQUAL, VANDPD, VORPD, x, acc)

// Loads widen half a chunk, at that offset from SI, into a and b. Stores narrow it to that offset from DST.

#define LOAD(at, a, b) \
	VMOVDQU at(SI), a; \
	VMOVDQU (at+32)(SI), b

#define STORE(at, a, b) \
	VMOVDQU a, at(DST); \
	VMOVDQU b, (at+32)(DST)

#define REPLACE_NAN(COMPARE, nan, x) \
	COMPARE   UNORDERED, x, x, Y9; \
	VBLENDVPS Y9, nan<>(SB), x, x

#define STORE_F32(at, a, b) \
	REPLACE_NAN(VCMPPS, nan32, a); \
	REPLACE_NAN(VCMPPS, nan32, b); \
	STORE(at, a, b)

#define STORE_F64(at, a, b) \
	REPLACE_NAN(VCMPPD, nan64, a); \
	REPLACE_NAN(VCMPPD, nan64, b); \
	STORE(at, a, b)

#define LOAD_F16(at, a, b) \
	VCVTPH2PS at(SI), a; \
	VCVTPH2PS (at+16)(SI), b

#define STORE_F16(at, a, b) \
	REPLACE_NAN(VCMPPS, nan32, a); \
	REPLACE_NAN(VCMPPS, nan32, b); \
	VCVTPS2PH $0, a, at(DST); \
	VCVTPS2PH $0, b, (at+16)(DST)

// The even elements go to a and the odd ones to b, which needs no shuffle.
#define LOAD_BF16(at, a, b) \
	VMOVDQU at(SI), b; \
	VPSLLD  $16, b, a; \
	VPAND   highHalves<>(SB), b, b

// The high half of x becomes the result.
#define ROUND_BF16(x) \
	REPLACE_NAN(VCMPPS, nanBfloat16, x); \
	VPSRLD $16, x, Y9; \
	VPAND  one<>(SB), Y9, Y9; \
	VPADDD belowHalfBfloat16<>(SB), x, x; \
	VPADDD Y9, x, x

#define STORE_BF16(at, a, b) \
	ROUND_BF16(a); \
	ROUND_BF16(b); \
	VPSRLD   $16, a, a; \
	VPBLENDW $0xaa, b, a, a; \
	VMOVDQU  a, at(DST)

// The 8-bit floats are widened by way of sixteen float16 in Y9.
#define WIDEN_HALVES(a, b) \
	VEXTRACTI128 $1, Y9, X10; \
	VCVTPH2PS    X9, a; \
	VCVTPH2PS    X10, b

#define LOAD_E5M2(at, a, b) \
	VPMOVZXBW at(SI), Y9; \
	VPSLLW    $8, Y9, Y9; \
	WIDEN_HALVES(a, b)

#define LOAD_E4M3(at, a, b) \
	VPMOVSXBW at(SI), Y9; \
	VPSLLW    $7, Y9, Y9; \
	VPAND     nanE4M3<>(SB), Y9, Y10; \
	VPCMPEQW  nanE4M3<>(SB), Y10, Y10; \
	VPAND     fieldsE4M3<>(SB), Y9, Y9; \
	VPOR      Y10, Y9, Y9; \
	WIDEN_HALVES(a, b); \
	VMULPS    rebiasE4M3<>(SB), a, a; \
	VMULPS    rebiasE4M3<>(SB), b, b

// Each lane of x becomes its code. The saturated magnitude, Y9, is added to a power of two whose last
// place is the result's. That rounds it, and leaves its significand in the low bits. The binade, Y10,
// counted from the smallest normal one, gives the rest of the code.
#define ROUND_F8(largest, normal, gap, dropped, x) \
	VPAND     nan32<>(SB), x, Y9; \
	VPMINSD   largest<>(SB), Y9, Y9; \
	VPAND     exponent32<>(SB), Y9, Y10; \
	VPMAXSD   normal<>(SB), Y10, Y10; \
	VPADDD    gap<>(SB), Y10, Y11; \
	VADDPS    Y11, Y9, Y9; \
	VPSUBD    Y11, Y9, Y9; \
	VPSUBD    normal<>(SB), Y10, Y10; \
	VPSRLD    dropped, Y10, Y10; \
	VPADDD    Y10, Y9, Y9; \
	VPSRLD    $24, x, Y10; \
	VPAND     signFloat8<>(SB), Y10, Y10; \
	VPOR      Y10, Y9, Y9; \
	VCMPPS    UNORDERED, x, x, Y10; \
	VBLENDVPS Y10, nanFloat8<>(SB), Y9, x

#define STORE_F8(largest, normal, gap, dropped, at, a, b) \
	ROUND_F8(largest, normal, gap, dropped, a); \
	ROUND_F8(largest, normal, gap, dropped, b); \
	VPACKUSDW    b, a, Y9; \
	VEXTRACTI128 $1, Y9, X10; \
	VPACKUSWB    X10, X9, X9; \
	VPSHUFD      $0xd8, X9, X9; \
	VMOVDQU      X9, at(DST)

#define STORE_E4M3(at, a, b) STORE_F8(largestE4M3, normalE4M3, gapE4M3, $20, at, a, b)
#define STORE_E5M2(at, a, b) STORE_F8(largestE5M2, normalE5M2, gapE5M2, $21, at, a, b)

// READ widens SOURCE's part of the chunk into four registers, and scales it. It ends at the label done.
#define READ(half, WIDEN, BROADCAST, MUL, done, a, b, c, d) \
	MOVQ      Source_Data(SOURCE), SI; \
	ADDQ      OFFSET, SI; \
	WIDEN(0, a, b); \
	WIDEN(half, c, d); \
	TESTB     IS_SUM, Source_Scaled(SOURCE); \
	JEQ       done; \
	BROADCAST Source_Scale(SOURCE), Y8; \
	MUL(Y8, a); \
	MUL(Y8, b); \
	MUL(Y8, c); \
	MUL(Y8, d); \
done:

// NEXT goes on to the next source, or falls through after the last.
#define NEXT \
	ADDQ $Source__size, SOURCE; \
	CMPQ SOURCE, BEYOND; \
	JNE  operand

#define FOLD(STEP) \
	STEP(Y4, Y0); \
	STEP(Y5, Y1); \
	STEP(Y6, Y2); \
	STEP(Y7, Y3); \
	NEXT

// half is the size of half a chunk in memory.
#define REDUCTION(half, WIDEN, NARROW, BROADCAST, ADD, MUL, MAX, MIN) \
chunk: \
	MOVQ SOURCES, SOURCE; \
	READ(half, WIDEN, BROADCAST, MUL, started, Y0, Y1, Y2, Y3); \
	NEXT; \
	JMP  write; \
prod: \
	FOLD(MUL); \
	JMP  write; \
other: \
	CMPL OPERATOR, OP_MAX; \
	JLT  prod; \
	JGT  min; \
	FOLD(MAX); \
	JMP  write; \
min: \
	FOLD(MIN); \
	JMP  write; \
operand: \
	READ(half, WIDEN, BROADCAST, MUL, scaled, Y4, Y5, Y6, Y7); \
	CMPL OPERATOR, OP_SUM; \
	JNE  other; \
	FOLD(ADD); \
write: \
	NARROW(0, Y0, Y1); \
	NARROW(half, Y2, Y3); \
	ADDQ $(2*half), DST; \
	ADDQ $(2*half), OFFSET; \
	CMPQ OFFSET, LIMIT; \
	JLT  chunk; \
	VZEROUPPER; \
	RET

#define IN_INTEGERS(BROADCAST, ADD, MUL, MAX, MIN) REDUCTION(64, LOAD, STORE, BROADCAST, ADD, MUL, MAX, MIN)
#define IN_FLOAT32(half, WIDEN, NARROW) REDUCTION(half, WIDEN, NARROW, VBROADCASTSS, ADDF32, MULF32, MAXF32, MINF32)

KERNEL(0, reduceInt8); IN_INTEGERS(VPBROADCASTB, ADD8, MUL8, MAXI8, MINI8)
KERNEL(1, reduceUint8); IN_INTEGERS(VPBROADCASTB, ADD8, MUL8, MAXU8, MINU8)
KERNEL(2, reduceInt32); IN_INTEGERS(VPBROADCASTD, ADD32, MUL32, MAXI32, MINI32)
KERNEL(3, reduceUint32); IN_INTEGERS(VPBROADCASTD, ADD32, MUL32, MAXU32, MINU32)
KERNEL(4, reduceInt64); IN_INTEGERS(VPBROADCASTQ, ADD64, MUL64, MAXI64, MINI64)
KERNEL(5, reduceUint64); IN_INTEGERS(VPBROADCASTQ, ADD64, MUL64, MAXU64, MINU64)
KERNEL(6, reduceFloat16); IN_FLOAT32(32, LOAD_F16, STORE_F16)
KERNEL(7, reduceFloat32); IN_FLOAT32(64, LOAD, STORE_F32)
KERNEL(8, reduceFloat64); REDUCTION(64, LOAD, STORE_F64, VBROADCASTSD, ADDF64, MULF64, MAXF64, MINF64)
KERNEL(9, reduceBfloat16); IN_FLOAT32(32, LOAD_BF16, STORE_BF16)
KERNEL(10, reduceE4M3); IN_FLOAT32(16, LOAD_E4M3, STORE_E4M3)
KERNEL(11, reduceE5M2); IN_FLOAT32(16, LOAD_E5M2, STORE_E5M2)
GLOBL kernels<>(SB), RODATA, $(8*12)
