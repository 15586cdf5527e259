/*
 * The memory that the supervisor shares with every traced process: one session, and a channel for each
 * thread.
 *
 * It is System V shared memory, because that needs no descriptor in the program, survives exec by number, and
 * is exempt from the file-size limit. No lock is shared, so a process can be killed at any point.
 */
#pragma once

#include "abi/check.h"
#include "abi/frame_rule.h"
#include "abi/hooks.h"
#include "abi/image.h"
#include "abi/tool.h"
#include "format/log.h"

#include <elf.h>

enum {
    CHANNEL_LIMIT = 1 << 15,
    CHUNK_LIMIT = 64, /* a channel has at most so many slots */
    CHUNKS = 8,       /* and most have so many */
    CHUNK_SIZE = LOG_PIECE_LIMIT,
    BINDING_RING = 1024,
    PATH_LIMIT = 4096,
    MAILBOX_BYTES = 64 << 10,
    INODE_FILTER_BITS = 1 << 14,
    ANONYMOUS_WINDOW = 2048, /* bytes of source that an anonymous unit can span */
};

/* Segments double up to this, so that a small run takes little address space and a large one few segments. */
enum { SEGMENT_CHANNEL_LIMIT = 32 };

struct channel_place {
    int32_t segment; /* its System V id */
    uint32_t offset;
};

/* The modes of a run. A thread uses the first two inside a window, and the third outside. */
enum run_mode { FOR_CHOSEN_MODULES, FOR_OTHER_MODULES, OUTSIDE_WINDOWS, RUN_MODES };

struct session {
    uint32_t
        supervisor_lock[16]; /* a robust mutex, whose first word the kernel marks when the supervisor dies */

    uint32_t modes[RUN_MODES]; /* the first is 0 if nothing is ever logged */
    uint32_t owner;            /* the user that may attach the segments */
    bool uses_outside_mode, only_in_functions, chooses_modules;
    uint64_t skip_instructions, instruction_limit;
    enum tool tool;
    struct check_settings check;
    char runtime_path[PATH_LIMIT];
    bool supervisor_is_orphan; /* a rewritten file started it */
    uint32_t is_closed;        /* futex; the results have been written */

    uint32_t exit_code; /* then, if not 0, the last process exits with it */
    uint32_t supervisor_pid, first_pid;
    uint64_t signal_heard[65]; /* by number: the tsc at which the first last handled one, not from the
                                  supervisor */

    uint32_t paused;                                /* by a marker in the program, or from another shell */
    uint32_t stopped;                               /* for good: the sink wants no more */
    uint64_t module_inodes[INODE_FILTER_BITS / 64]; /* a bit for each loaded file, by its inode's number */

    _Alignas(64) uint32_t
        sequence_lock; /* odd while a process that shares memory is in a restartable sequence */

    _Alignas(64) uint64_t skipped_instructions;
    uint64_t logged_instructions;

    _Alignas(64) uint32_t doorbell; /* futex */
    uint32_t supervisor_sleeps;
    uint64_t calling[CHANNEL_LIMIT / 64]; /* a bit for each channel that has news */
    uint64_t binding[CHANNEL_LIMIT / 64]; /* likewise for bindings, which need no doorbell */
    struct channel_place places[CHANNEL_LIMIT];
};

enum request {
    REQUEST_NONE,
    REQUEST_BEGIN,           /* a thread takes up its channel */
    REQUEST_RESERVE_CHANNEL, /* for a child */
    REQUEST_CANCEL_CHANNEL,
    REQUEST_LOAD_MODULE,
    REQUEST_UNLOAD_MODULE,
    REQUEST_OPEN_IMAGE,
    REQUEST_REPORT_UNSTORED, /* the module's image cannot be mapped */
    REQUEST_TRANSLATE,
    REQUEST_TRANSLATE_ANONYMOUS,
    REQUEST_FRAME_RULE,   /* for code that .eh_frame does not cover */
    REQUEST_EXPECT_PATCH, /* the thread is about to write to a process's memory, or to a module's file */
    REQUEST_DRAIN_BINDINGS,
    REQUEST_REPORT_GAP,
    REQUEST_REPORT_CHILD,
    REQUEST_GRANT_ACCESS,
    REQUEST_CHECK, /* the bytes are a struct check_message */
    REQUEST_REPORT_NATIVE_THREADS,
    REQUEST_LEAVE, /* the process is exiting, and the supervisor is an orphan */
    REQUEST_KINDS,
};

enum beginning { BY_EXEC, BY_FORK, BY_SHARING_MEMORY };

struct begin_request {
    uint32_t how; /* enum beginning; after an exec, the bytes name the program */
    uint32_t pid, tid, bound_entries;
    bool joins_process, has_foreign_pid;
    uint64_t stack_pointer, thread_pointer;
};

/* The bytes are the file's path, or with no descriptor the module itself. They come back as struct hooks. */
struct module_request {
    int32_t fd;
    uint32_t size;
    uint64_t device, inode, bias, start, end;
    /* The reply. */
    int32_t module; /* or -1 */
    uint32_t hook_count;
    uint64_t frames;      /* .eh_frame's link-time address, or 0 */
    uint64_t carried_gap; /* that of a rewritten file's own image, or 0 */
    bool is_chosen;
};

/* The kernel's own pages lie right below the vDSO, and the first libraries below them. */
enum { VDSO_GAP = 1 << 30 };

/* Its section headers come last. */
static inline uint64_t vdso_size(const Elf64_Ehdr *vdso) {
    return vdso->e_shoff + (uint64_t)vdso->e_shnum * vdso->e_shentsize;
}

/* The bytes come back as the image's path. */
struct image_request {
    int32_t module;
    uint32_t mode;
    uint64_t gap; /* from the module */
    /* The reply. */
    int32_t image; /* or -1 */
    uint64_t inode, size;
    struct image_layout layout;
};

enum translate_reply {
    REPLY_TRANSLATED,
    REPLY_UNKNOWN,     /* the instruction at pc can be stepped over natively, but not described */
    REPLY_UNSUPPORTED, /* nothing can be followed past it */
    REPLY_TRUNCATED,   /* it runs off the end of the code */
    REPLY_NOT_STORED,  /* the image is full or cannot be written */
};

/* For anonymous code the bytes are the source from `start` on, and come back as the unit. */
struct translate_request {
    int32_t image;
    uint32_t mode, size;
    uint8_t stepwise; /* enum stepwise_flag, or 0 */
    uint64_t pc, start;
    /* The reply. */
    uint32_t reply;
    uint32_t unit;  /* anonymous: its number in the trace */
    uint64_t entry; /* stored: its offset in the image, and the image's size */
    uint64_t image_size;
};

enum gap {
    GAP_NONE,
    GAP_INSTRUCTION,
    GAP_UNSUPPORTED,
    GAP_SECCOMP,
    GAP_SINGLE_STEP,
    GAP_NO_MEMORY,
    GAP_PRIVILEGED,
    GAP_FOREIGN_PROGRAM,
    GAP_UNREADABLE_PROGRAM,
    GAP_NO_RUNTIME,
    GAP_OVERWRITTEN,
    GAP_DEBUGGED,
    GAP_EARLIER_THREAD,
    GAP_PATCHED_CODE,
    GAP_REWRITTEN_FILE,
    GAP_UNSEEN_SEQUENCE,
    GAP_STUCK_SEQUENCE,
    GAP_SKIPPED, /* as the user asked, so it is not reported */
    GAP_KINDS
};

/* What a program leaves for the runtime that its exec starts. The bytes are the name that it was run by. */
struct handoff {
    int32_t fd; /* of the ELF file */
    bool has_foreign_pid;
    struct layout_choices layout;
};

/* A thread's ID, or else a file. */
struct patch_target {
    uint32_t tid;
    uint64_t device, inode;
};

struct mailbox {
    uint32_t request; /* futex; the supervisor sets it back to REQUEST_NONE */
    union {
        struct begin_request begin;
        int32_t channel; /* -1 if none can be reserved */
        struct module_request module;
        struct image_request image;
        struct translate_request translate;
        struct {
            uint32_t kind;
            uint64_t pc;
        } gap;
        struct {
            uint32_t pid;
            int32_t wait_status;
        } child;
        struct {
            int32_t module;
            bool is_return_address;
            uint64_t address; /* link-time */
            struct frame_rule rule;
        } frame;
        struct patch_target patch;
        uint32_t user;
        bool is_last;
        uint64_t check_reply;
        struct handoff handoff;
    };
    _Alignas(UNIT_ALIGNMENT) uint8_t bytes[MAILBOX_BYTES];
};

struct binding {
    int32_t image; /* or -1 for an anonymous unit */
    uint32_t unit; /* its offset in the image, or its number in the trace */
    uint32_t first_entry;
    uint64_t bias;
};

/* A place in a thread's log: the chunk's sequence number << 32 | an offset. */
typedef uint64_t log_position;

struct channel {
    log_position published; /* just after a stamp; the log is whole up to here */
    log_position cut;       /* likewise, and a LOG_SYNC will follow */
    uint32_t parked;        /* nothing is logged past `cut` until this is cleared and the clock read again */
    uint32_t submitted;     /* chunks */
    struct {
        uint32_t slot, size;
    } chunks[CHUNK_LIMIT]; /* by sequence number; the slot is set when the chunk is started */
    uint32_t slot_count;
    uint32_t waits_for_slot; /* futex */
    uint64_t busy_slots;     /* the supervisor clears the bits */
    uint32_t begun;          /* futex; counts the threads that have taken the channel up */
    uint32_t closed;         /* counts those that the supervisor has seen end */
    uint32_t ended;          /* the thread will not touch the channel again */
    uint32_t expects_patch;  /* set by the supervisor: the process's code may change at any time */
    uint32_t knows_status;
    int32_t wait_status;    /* of the process, if this thread ends it */
    uint32_t untraced_exec; /* enum gap, while the thread execs the program that the mailbox names */

    /* Where the cursor of MODE_QUIET code stands. The first word is its limit, which the supervisor clears
     * now and then, so that the thread parks its log and sees whether a window has opened. */
    _Alignas(64) uint64_t quiet_cursor[EDGE_END / sizeof(uint64_t)];

    _Alignas(64) uint32_t bindings_written;
    uint32_t bindings_read;
    struct binding bindings[BINDING_RING];

    struct mailbox mailbox;
    _Alignas(IMAGE_PAGE) uint8_t slots[][CHUNK_SIZE];
};

static inline size_t channel_size(uint32_t slot_count) {
    return sizeof(struct channel) + (size_t)slot_count * CHUNK_SIZE;
}

/* Waking a thread costs as much as a fifth of a chunk, so each side waits for this many. */
static inline uint32_t chunk_batch(uint32_t slot_count) {
    return slot_count < CHUNK_LIMIT ? slot_count / 2 : CHUNK_LIMIT / 8;
}

/*
 * A new runtime must find the session with nothing added to its arguments, environment or descriptors. So the
 * path that it is run by, which it gets as AT_EXECFN, starts with 48 bits spelt as "/." and "//".
 */
enum { HANDOFF_BITS = 48, HANDOFF_PREFIX = 2 * HANDOFF_BITS };

static inline void spell_handoff(char prefix[HANDOFF_PREFIX], int32_t session, uint32_t channel) {
    uint64_t bits = (uint64_t)channel << 32 | (uint32_t)session;
    for (size_t i = 0; i < HANDOFF_BITS; i++) {
        prefix[2 * i] = '/';
        prefix[2 * i + 1] = bits >> i & 1 ? '.' : '/';
    }
}

static inline bool read_handoff(const char *path, int32_t *session, uint32_t *channel) {
    uint64_t bits = 0;
    for (size_t i = 0; i < HANDOFF_BITS; i++) {
        if (path[2 * i] != '/' || (path[2 * i + 1] != '.' && path[2 * i + 1] != '/'))
            return false;
        bits |= (uint64_t)(path[2 * i + 1] == '.') << i;
    }
    *session = (int32_t)(uint32_t)bits;
    *channel = (uint32_t)(bits >> 32);
    return *channel < CHANNEL_LIMIT;
}
