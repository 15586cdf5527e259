/* What the files of this folder share. */
#pragma once

#include "engine/runtime/processor.h"

enum { TRAP_FLAG = 0x100, INITIAL_FLAGS = 0x202, DIRECTION_FLAG = 0x400, ALIGNMENT_FLAG = 0x40000 };

/* vector_state.c. A frame has the kernel's format. */
uint32_t vector_frame_size(void);
bool save_vector_frame(uint64_t address);
void reset_vector_state(void);

/* guarded.S. Each is false if it faults. */
bool save_vector_state(void *area, uint64_t components);
bool restore_vector_state(const void *area, uint64_t components);
bool restore_legacy_state(const void *area);

/* switch.S */
_Noreturn void enter_native(const struct thread *thread, uint64_t flags);

/* replay.S. Each store lies 8 bytes after the one before, and takes the address to store to. */
extern const char vector_stores[];
void replay_16(struct replay_frame *frame, const void *code);
void replay_32(struct replay_frame *frame, const void *code);
void replay_64(struct replay_frame *frame, const void *code);
