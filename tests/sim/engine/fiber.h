// Cooperative threads. A switch makes no system call and leaves the return predictor intact.
#pragma once

#ifndef __x86_64__
#error "the simulated driver needs x86-64"
#endif

namespace sim {

struct Fiber {
  void* stack;
  void* resume;
  void* frame;
};

// `top` is aligned to 16 bytes, and `entry` never returns.
inline Fiber makeFiber(char* top, void (*entry)()) {
  void** returnAddress = reinterpret_cast<void**>(top) - 1;
  *returnAddress = nullptr;
  return {returnAddress, reinterpret_cast<void*>(entry), nullptr};
}

// Starts fetching the frames that a fiber will resume in.
inline void prefetchFiber(const Fiber& fiber) {
  for (int at = -192; at <= 256; at += 64) __builtin_prefetch(static_cast<char*>(fiber.stack) + at);
}

__attribute__((always_inline)) inline void switchFiber(Fiber* from, Fiber* to) {
  asm volatile(
      "leaq 1f(%%rip), %%rax\n"
      "movq %%rsp, 0(%0)\n"
      "movq %%rax, 8(%0)\n"
      "movq %%rbp, 16(%0)\n"
      "movq 0(%1), %%rsp\n"
      "movq 16(%1), %%rbp\n"
      "jmpq *8(%1)\n"
      "1:"
      : "+D"(from), "+S"(to)
      :
      : "rax", "rbx", "rcx", "rdx", "r8", "r9", "r10", "r11", "r12", "r13", "r14", "r15", "xmm0", "xmm1", "xmm2",
        "xmm3", "xmm4", "xmm5", "xmm6", "xmm7", "xmm8", "xmm9", "xmm10", "xmm11", "xmm12", "xmm13", "xmm14", "xmm15",
        "memory", "cc");
}

}  // namespace sim
