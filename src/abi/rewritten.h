/*
 * How a rewritten file, the supervisor and the runtime meet. Rewritten files outlive releases, so nothing
 * here may change: it can only be added to. Assembly includes this file too.
 *
 * The file's stub runs `memtick --attach PID program|library TOOL [OPTION...]` with a pipe as its stdout,
 * reads a struct invitation from that, maps the runtime that it names, and calls the runtime's entry point.
 */
#pragma once

/* Markers, as in memtick/annotate.h. Translated code steps over the jump that follows the first. */
#define REQUEST_ALREADY_TRACED 32
#define REQUEST_FINALISED 33
#define STUB_JUMP_LENGTH 5

#define REWRITTEN_MAGIC "memtick1"
#define REWRITTEN_IMAGE_SECTION ".memtick.image"
#define REWRITTEN_HEADER_SIZE 128

#ifndef __ASSEMBLER__

#include <elf.h>
#include <stdbool.h>
#include <stdint.h>

/* In p_flags, among the bits that are left to the system. The stub is not part of its module's code. */
enum { PF_STUB = 0x00100000, PF_ROOM = 0x00200000 };

/* Keeps the heap of a fixed program above its images, and is no part of the module. */
static inline bool is_room_segment(const Elf64_Phdr *segment) {
    return segment->p_type == PT_LOAD && (segment->p_flags & PF_ROOM);
}

static inline bool is_stub_segment(const Elf64_Phdr *segment) {
    return segment->p_type == PT_LOAD && (segment->p_flags & PF_STUB);
}

static inline bool is_code_segment(const Elf64_Phdr *segment) {
    return segment->p_type == PT_LOAD && (segment->p_flags & (PF_X | PF_STUB)) == PF_X;
}

/* The stub segment starts with this. Each 32-bit place is a distance from here. */
struct rewritten {
    char magic[8];
    uint32_t start_hook, start_link; /* a link is the end of a branch to what the hook displaced */
    uint32_t end_hook, end_link;
    uint32_t only_return;
    uint32_t command;     /* memtick's path, then the words after PID, each with a NUL; then another NUL */
    uint64_t is_at_entry; /* the hook is the entry point, and not called with argc, argv and envp */
    uint64_t image_offset, image_size; /* in the file, unless its section has moved */
    uint64_t image_gap;
    char image_name[64]; /* as in the store: an image for another engine is left unused */
};

_Static_assert(sizeof(struct rewritten) == REWRITTEN_HEADER_SIZE, "known to assembly");

/* The supervisor sends the first byte as soon as it runs. From then on, it explains its own failures. */
struct invitation {
    char is_running;
    int32_t session;
    char runtime_path[4096];
};

#define UNTRACED_ENDING "; the program runs untraced"

#endif
