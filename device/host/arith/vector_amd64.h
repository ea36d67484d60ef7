// SPLAT defines a read-only vector that repeats 64 bits. SPLAT32 repeats 32.
#define SPLAT(name, bits) \
	DATA  name<>+0(SB)/8, $(bits); \
	DATA  name<>+8(SB)/8, $(bits); \
	DATA  name<>+16(SB)/8, $(bits); \
	DATA  name<>+24(SB)/8, $(bits); \
	GLOBL name<>(SB), RODATA|NOPTR, $32

#define SPLAT32(name, bits) SPLAT(name, (bits)*0x100000001)

// KERNEL starts a routine that takes its arguments in registers, and enters it in the table kernels<>
// under its coll.Type. A file lists its kernels in the order of their types.
#define KERNEL(type, name) \
	DATA kernels<>+(8*type)(SB)/8, $name<>(SB); \
	TEXT name<>(SB), NOSPLIT, $0

// DISPATCH jumps to the kernel of the coll.Type in AX. That kernel returns to the caller.
#define DISPATCH \
	LEAQ kernels<>(SB), SI; \
	MOVQ (SI)(AX*8), SI; \
	JMP  SI
