/* Takes stacks, and tells the supervisor of each mistake once. */
#include "engine/runtime/channel.h"
#include "engine/runtime/check/pools.h"
#include "engine/runtime/check/stacks.h"
#include "engine/runtime/check/state.h"
#include "engine/runtime/guarded.h"
#include "engine/runtime/unwind.h"

/* A tag holds the count of unloads, since an address may change its meaning with each. Errors add these. */
enum { TAG_TEXT_SHIFT = 20, TAG_KIND_SHIFT = 32, TAG_FREED_SHIFT = 40, TAG_FORKS_SHIFT = 41 };

static uint32_t last_error; /* the list of this process's error contexts */

uint32_t current_stack(struct thread *thread, enum check_routine routine, uint64_t tag) {
    uint64_t pcs[CHECK_DEPTH_LIMIT];
    size_t depth = unwind(thread, thread->pc, true, pcs, checker.settings->callers);
    if (!routine && (routine = replacement_at(thread->pc)))
        pcs[0] = replacement_address(checker.replacements->routines[routine - FIRST_STRING_ROUTINE]);
    return stack_intern(pcs, depth, routine, tag | process.unloads % (1 << TAG_TEXT_SHIFT));
}

struct check_message *new_message(struct thread *thread, enum check_message_kind kind) {
    struct check_message *message = (struct check_message *)thread->channel->mailbox.bytes;
    memset(message, 0, offsetof(struct check_message, text) + 1);
    message->kind = kind;
    message->origin.kind = ORIGIN_UNKNOWN;
    message->stack.depth = message->allocated.depth = message->freed.depth = message->origin.stack.depth = 0;
    return message;
}

uint64_t send_message(struct thread *thread) {
    return ask_supervisor(thread, REQUEST_CHECK) ? thread->channel->mailbox.check_reply : 0;
}

uint64_t send_text(struct thread *thread, enum check_message_kind kind, const char *text) {
    append_text(new_message(thread, kind)->text, text);
    return send_message(thread);
}

void send_repeats(struct thread *thread) {
    for (uint32_t context = __atomic_load_n(&last_error, __ATOMIC_ACQUIRE); context;
         context = stack_at(context)->next_error) {
        struct stack *stack = stack_at(context);
        uint64_t count = stack->tag >> TAG_FORKS_SHIFT == checker.forks
                             ? __atomic_exchange_n(&stack->note, 1, __ATOMIC_RELAXED)
                             : 1;
        if (count > 1) {
            struct check_message *message = new_message(thread, CHECK_REPEATS);
            message->context = context;
            message->count = count - 1;
            send_message(thread);
        }
    }
}

/* A pool's block is the better answer, but slow to find, so it is sought only for a new context. */
static const struct block *closest_block(struct thread *thread, uint64_t address,
                                         const struct block *from_heap) {
    lock_checker(thread);
    const struct block *from_pool = pool_block_near(address);
    release(&checker.lock);
    return from_pool && (!from_heap || is_live(from_heap)) ? from_pool : from_heap;
}

static void describe_block(struct check_message *message, const struct block *block) {
    if (!block)
        return;
    message->block = (struct check_block){block->start, block->size, true, !is_live(block)};
    stack_export(block->allocated, &message->allocated);
    if (message->block.is_freed)
        stack_export(block->freed, &message->freed);
}

static bool is_new_context(uint32_t context) {
    struct stack *stack = stack_at(context);
    if (__atomic_fetch_add(&stack->note, 1, __ATOMIC_RELAXED))
        return false;
    while (!__atomic_compare_exchange_n(&last_error, &stack->next_error, context, true, __ATOMIC_RELEASE,
                                        __ATOMIC_RELAXED))
        continue;
    return true;
}

/* Tells a call's parameters apart. */
static uint64_t text_tag(const char *text) {
    uint32_t hash = 0;
    for (; text && *text; text++)
        hash = (hash + (uint8_t)*text) * 0x9e3779b1U;
    return hash >> TAG_TEXT_SHIFT << TAG_TEXT_SHIFT;
}

void report_mistake(struct thread *thread, struct mistake mistake) {
    if (own(thread)->silence)
        return;
    const struct block *block = mistake.block ? mistake.block : heap_block_near(mistake.address);
    bool is_in_freed = block && !is_live(block) && mistake.address - block->start < block->size;
    uint64_t tag = (uint64_t)(mistake.kind + 1) << TAG_KIND_SHIFT | (uint64_t)is_in_freed << TAG_FREED_SHIFT |
                   (uint64_t)checker.forks << TAG_FORKS_SHIFT | text_tag(mistake.text);
    uint32_t context = current_stack(thread, mistake.routine, tag);
    if (!is_new_context(context))
        return;
    block = mistake.block ? block : closest_block(thread, mistake.address, block);
    struct check_message *message = new_message(thread, mistake.kind);
    message->context = context;
    message->address = mistake.address;
    message->size = mistake.size;
    message->other = mistake.other;
    append_text(message->text, mistake.text ? mistake.text : "");
    if (mistake.is_fault)
        read_program(message->instruction, thread->pc, sizeof message->instruction);
    if (!block && is_below_stack(thread, mistake.address))
        message->below_stack = thread->registers[STACK_POINTER] - mistake.address;
    message->is_on_stack = !block && is_undefined_use(mistake.kind) &&
                           find_frame(thread, thread, mistake.address, &(struct found_frame){0});
    stack_export(context, &message->stack);
    describe_block(message, block);
    export_origin(mistake.origin, &message->origin);
    uint64_t reply = send_message(thread);
    if (reply & REPLY_STOP_FOR_DEBUGGER)
        stop_for_debugger(thread, GDB_TRAP);
    if ((reply &= ~REPLY_STOP_FOR_DEBUGGER)) {
        new_message(thread, CHECK_END)->other = true;
        send_message(thread);
        report_wait_status(thread, (int)((reply - 1) & 0xff) << 8);
        SYSCALL(exit_group, reply - 1);
    }
}

/* The arguments follow the path, as far as they fit. */
bool check_skips_program(struct thread *thread, const char *path, uint64_t arguments) {
    if (!checker.settings->skips_some_programs)
        return false;
    struct check_message *message = new_message(thread, CHECK_EXEC);
    char *text = message->text, *end = text + sizeof message->text;
    memcpy(text, path, lesser(strlen(path) + 1, sizeof message->text));
    text += lesser(strlen(path) + 1, sizeof message->text);
    for (uint64_t word; arguments && read_word(arguments + (message->count + 1) * sizeof word, &word) &&
                        word && text < end && read_text(text, word, (size_t)(end - text));
         message->count++)
        text += strlen(text) + 1;
    return send_message(thread);
}

static void announce_departure(struct thread *thread, const char *path, enum gap reason) {
    struct check_message *message = new_message(thread, reason ? CHECK_DEPARTURE : CHECK_RETURN);
    memcpy(message->text, path, lesser(strlen(path) + 1, sizeof message->text));
    message->other = reason == GAP_SKIPPED;
    send_message(thread);
}

void check_leave(struct thread *thread, const char *path, enum gap reason) {
    announce_departure(thread, path, reason);
    withdraw_allowance(true);
}

void check_stay(struct thread *thread, const char *path) {
    withdraw_allowance(false);
    announce_departure(thread, path, GAP_NONE);
}
