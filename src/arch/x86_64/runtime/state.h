/* What the files of this folder share. */
#pragma once

#include "engine/runtime/processor.h"

enum { TRAP_FLAG = 0x100, INITIAL_FLAGS = 0x202, DIRECTION_FLAG = 0x400, ALIGNMENT_FLAG = 0x40000 };

/* vector_state.c. A frame has the kernel's format. */
uint32_t vector_frame_size(void);
bool save_vector_frame(uint64_t address);
void reset_vector_state(void);
/* Copies the low bytes of a vector register, at most 32, or all 8 of an opmask register. */
void read_mask_register(unsigned number, bool is_opmask, uint8_t *bytes, size_t size);

/* guarded.S. Each is false if it faults. */
bool save_vector_state(void *area, uint64_t components);
bool restore_vector_state(const void *area, uint64_t components);
bool restore_legacy_state(const void *area);

/* switch.S */
_Noreturn void enter_native(const struct thread *thread, uint64_t flags);
