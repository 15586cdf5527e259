/* Shared by the parts of the checker that depend on the engine. */
#pragma once

#include "abi/allocators.h"
#include "abi/replacements.h"
#include "abi/shadow.h"
#include "engine/runtime/check/check.h"
#include "engine/runtime/check/definedness.h"
#include "engine/runtime/check/heap.h"

/* Programs live below the first and from the last on. The shadows of both parts lie between the last two. */
#define RESERVATION_START (4 * TEBIBYTE)
#define SHADOW_START (16 * TEBIBYTE)
#define SHADOW_END (80 * TEBIBYTE)
#define USER_SPACE_END (128 * TEBIBYTE - PAGE)

/* It stays with its struct thread, and so passes to a later thread. */
struct check_thread {
    struct heap_cache cache;
    uint32_t is_still;    /* it changes no pointer, and will call check_pause() before it does */
    int32_t silence;      /* VALGRIND_DISABLE_ERROR_REPORTING, nested */
    bool has_called_exit; /* then only the stack above these registers, and they, are the program's */
    uint64_t at_exit[REGISTERS];
    struct register_shadows shadows;
    struct interrupted *interrupted; /* those of code that handlers have interrupted */
    uint32_t interruptions;
};

struct checker {
    const struct check_settings *settings;
    uint32_t lock; /* for pools, the range maps and searches */
    uint32_t pid;  /* a vfork child has another */
    uint32_t forks;
    const struct thread *ender; /* the one that is ending the process */
    uint64_t verdict;           /* what the supervisor answered to that */
    uint64_t first_stack, stack_limit, first_break, last_break;
    uint64_t memory_limit; /* the program's own, on address space or data; or 0 */
    const struct replacement_directory *replacements;
    struct range replacement_code;
    struct range marked;       /* holds all that the program has forbidden outside the heap */
    struct range_map mappings; /* the program's own: enum mapping_kind */
    struct range_map dead_stacks;
    struct range_map silenced; /* where the program wants no reports */
    struct check_totals last_search;
    bool given_back[SHADOW_END / TEBIBYTE]; /* parts of the shadow, to the program */
    bool has_c_library;
    bool has_earlier_blocks; /* from before it was attached, which stay the allocator's own */
    bool has_own_operators;  /* then the library's new and delete are left to call them */
};

enum mapping_kind { MAPPING_PLAIN = 1, MAPPING_STACK, MAPPING_KINDS = 4 };

extern struct checker checker;

struct check_thread *new_check_thread(struct thread *thread);

static inline struct check_thread *own(struct thread *thread) {
    return thread->check ? thread->check : new_check_thread(thread);
}

static inline uint64_t replacement_address(int32_t distance) {
    return (uint64_t)checker.replacements + (uint64_t)(int64_t)distance;
}

/* start.c */
enum check_routine replacement_at(uint64_t pc);

/* marks.c: any range will do */
uint64_t shadowed_size_elsewhere(uint64_t address, uint64_t size);
void reset_shadow(uint64_t address, uint64_t size);                /* as for new pages */
uint64_t allowed_bytes(uint64_t address, uint64_t size);           /* before the first forbidden one */
void mark_range(uint64_t address, uint64_t size, bool is_allowed); /* with the lock */
void note_program_mapping(uint64_t start, uint64_t size, enum mapping_kind kind); /* likewise; 0 for none */
void use_small_shadow_pages(uint64_t start, uint64_t size); /* for a stack, of which little is used */
bool is_checkers_own(uint64_t start, uint64_t size);
bool make_way(uint64_t start, uint64_t size);      /* for a fixed mapping; with the lock */
struct range stack_around(uint64_t stack_pointer); /* with the lock; empty on a coroutine's */

/* Cuts the range off where the memory that has a shadow ends. */
static inline uint64_t shadowed_size(uint64_t address, uint64_t size) {
    uint64_t end = address >= SHADOW_END      ? USER_SPACE_END
                   : is_heap_address(address) ? SHADOW_START - PAGE
                                              : 0;
    return !end ? shadowed_size_elsewhere(address, size) : address < end ? lesser(size, end - address) : 0;
}

/* errors.c. The thread's registers are those at its pc. */
uint32_t current_stack(struct thread *thread, enum check_routine routine, uint64_t tag);
struct check_message *new_message(struct thread *thread, enum check_message_kind kind);
uint64_t send_message(struct thread *thread);
uint64_t send_text(struct thread *thread, enum check_message_kind kind, const char *text);
void send_repeats(struct thread *thread);

struct mistake {
    enum check_message_kind kind;
    enum check_routine routine; /* that the pc is the entry of */
    uint64_t address, size, other;
    const struct block *block; /* if NULL, the one nearest the address */
    const char *text;
    struct origin origin;
    bool is_fault; /* the supervisor is to find the size from the instruction */
};
void report_mistake(struct thread *thread, struct mistake mistake);

/* accesses.c */
bool check_access(struct thread *thread, unsigned flags, uint64_t address, uint64_t size); /* true if valid */
bool is_below_stack(struct thread *thread, uint64_t address); /* in its own, and past the red zone */

/* allocators.c and pairing.c */
struct check_amount heap_in_use(void);
void check_pairing(struct thread *thread, union allocator_signature signature, const struct block *block);
enum hook_verdict follow_operator(struct thread *thread, struct hook_call *call);
void leave_operator(struct thread *thread, const struct hook_call *call, bool returned);

/* lifetime.c, ending.c and limits.c */
long wait_still(struct thread *thread, struct syscall *call, syscall_handler *perform);
bool suppresses_call(struct thread *thread, const struct syscall *call, long *result);
long check_exit(struct thread *thread, struct syscall *call, syscall_handler *perform);
long emulate_limit_call(struct thread *thread, struct syscall *call);
void note_memory_limit(void);

/* buffers.c, requests.c, printing.c */
struct buffer;
uint64_t buffer_size(const struct buffer *buffer, uint64_t count);
uint64_t print_for_program(struct thread *thread, uint64_t format, uint64_t list, bool with_stack);
uint64_t mapped_bytes(uint64_t address, uint64_t size); /* before the first unreadable one */
void check_buffers(struct thread *thread, const struct syscall *call);
void check_null_buffers(struct thread *thread, const struct syscall *call); /* after an EFAULT */
void serve_request(struct thread *thread);

/* search.c */
void lock_checker(struct thread *thread);      /* lets a search go on meanwhile */
bool is_sibling(const struct thread *other);   /* a live thread of this process */
bool is_moving(const struct thread *other);    /* such a one that is not waiting */
void stop_others(const struct thread *thread); /* with the lock; until `check_wants_pause` is cleared */
void search_for_leaks(struct thread *thread, uint8_t listed, enum search_purpose purpose);

/* debugger.c. The signal is as gdb numbers it. */
enum { GDB_TRAP = 5 };
void stop_for_debugger(struct thread *thread, int signal);
void tell_debugger_of_exit(unsigned status);

/* For `check_tool`: see engine/runtime/tool.h. */
const char *check_refuse_attaching(void);
void check_adopt_mapping(const struct mapping *mapping);
void check_catch_up(void); /* puts the replacements where resolvers have already been asked */
long check_syscall(struct thread *thread, struct syscall *call, syscall_handler *perform);
struct layout_choices check_choose_usual_layout(void);
void check_restore_layout(struct layout_choices put_aside);
bool check_skips_program(struct thread *thread, const char *path, uint64_t arguments);
void check_leave(struct thread *thread, const char *path, enum gap reason);
void check_stay(struct thread *thread, const char *path);
void check_has_heap(struct thread *thread); /* says so, if no malloc has been found */
void check_caught_fault(struct thread *thread);
void check_fatal_signal(struct thread *thread, int number);
void withdraw_allowance(bool withdraws); /* limits.c */
