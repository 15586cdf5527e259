/* Instructions that the runtime carries out for the program, and the program's vector state. */
#pragma once

#include "engine/runtime/runtime.h"

void run_cpuid(struct thread *thread);
void note_segment_bases(struct thread *thread);

/* The vector state in the kernel's signal-frame format. */
uint32_t vector_frame_size(void);
bool save_vector_frame(uint64_t address);
bool restore_vector_frame(uint64_t address);
void reset_vector_state(void);

/* Copies the low bytes of a vector register, at most 32, or all 8 of an opmask register. */
void read_mask_register(unsigned number, bool is_opmask, uint8_t *bytes, size_t size);
