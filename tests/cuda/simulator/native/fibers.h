// Switching between stacks: by hand on x86-64, which is a hundred times faster than ucontext.
#pragma once
#include <cstddef>

#if defined(__x86_64__) && !defined(PORTABLE_FIBERS)

struct Fiber {
    void** stack_pointer;
};

extern "C" __attribute__((visibility("hidden"))) void switch_fiber(Fiber* from, Fiber* to);
asm(R"(
    .pushsection .text
    .globl switch_fiber
    .hidden switch_fiber
switch_fiber:
    push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
    mov %rsp, (%rdi)
    mov (%rsi), %rsp
    pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
    ret
    .popsection
)");

inline void prepare_fiber(Fiber* fiber, char* stack, size_t size, void (*entry)()) {
    fiber->stack_pointer = (void**)(stack + size) - 8;  // six registers, the entry, alignment
    fiber->stack_pointer[6] = (void*)entry;
}

#else
#include <ucontext.h>

typedef ucontext_t Fiber;

inline void switch_fiber(Fiber* from, Fiber* to) { swapcontext(from, to); }

inline void prepare_fiber(Fiber* fiber, char* stack, size_t size, void (*entry)()) {
    getcontext(fiber);
    fiber->uc_stack.ss_sp = stack;
    fiber->uc_stack.ss_size = size;
    makecontext(fiber, entry, 0);
}

#endif
