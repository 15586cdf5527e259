/* The straight-line code for one leg's actions, and the registers that all generated code keeps to. */
#pragma once

#include "trace/decoder.h"
#include "trace/x64.h"

/* RAX, RCX and RDX are scratch. */
#define DECODER RDI
#define LOG RSI
#define LOG_LIMIT R8
#define STEP R9
#define ADDRESS R10
#define INSTRUCTIONS R11
#define SHORTCUTS R12
#define BIAS RBX

/* DECODER points here, so that every register is within a byte's reach. */
enum { ANCHOR = 64 };
#define FIELD(member) in_memory(DECODER, (int32_t)offsetof(struct decoder, member) - ANCHOR)

enum { SITES_PER_BYTE = 2 }; /* see compile.c */

/* LOG points at the tag, or the entry's word, of `tag_size` bytes. */
void compile_leg(struct emitter *out, const struct leg *leg, int32_t tag_size);

/* LOAD takes what lives in registers from the decoder, and STORE puts it back. */
void compile_state_transfer(struct emitter *out, enum opcode direction);
