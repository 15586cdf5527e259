/* Turns the runtime's messages into findings. The wording is Memcheck's, because CTest and editors parse it.
 */
#include "analysis/check/finding.h"

#include "analysis/check/code_map.h"
#include "analysis/check/leak_kinds.h"
#include "base/memory.h"
#include "base/terminal.h"
#include "base/text.h"
#include "format/heap_events.h"

#include <inttypes.h>
#include <stb_ds.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

enum { CONTEXT_FRAMES = 4 }; /* errors that agree this far are one */

static void clean_stack(struct check_stack *stack) {
    if (stack->depth > CHECK_DEPTH_LIMIT)
        stack->depth = 0;
    if (stack->routine >= ROUTINE_COUNT)
        stack->routine = ROUTINE_NONE;
}

static void clean_flag(bool *flag) {
    *flag = *(const uint8_t *)flag != 0;
}

bool check_message_clean(struct check_message *message) {
    clean_stack(&message->stack);
    clean_stack(&message->allocated);
    clean_stack(&message->freed);
    clean_stack(&message->origin.stack);
    clean_flag(&message->block.is_known);
    clean_flag(&message->block.is_freed);
    clean_flag(&message->is_on_stack);
    message->text[sizeof message->text - 1] = '\0';
    return message->kind <= CHECK_COUNT_ERRORS && message->leak < LEAK_KINDS &&
           message->origin.kind <= ORIGIN_CLIENT;
}

static char *overlap_headline(const struct check_message *message) {
    char size[32] = "";
    if (message->size)
        snprintf(size, sizeof size, ", %" PRIu64, message->size);
    return format_text("Source and destination overlap in %s(%#" PRIx64 ", %#" PRIx64 "%s)",
                       routine_symbol(message->stack.routine), message->address, message->other, size);
}

static char *alignment_headline(const struct check_message *message) {
    char given[32] = "default-aligned";
    if (message->size)
        snprintf(given, sizeof given, "%" PRIu64, message->size);
    return format_text("Mismatched new and delete alignment alloc value: %" PRIu64 " dealloc value: %s",
                       message->other, given);
}

/* As Memcheck calls it. */
static const char *allocator_name(enum check_routine routine) {
    return routine >= ROUTINE_NEW_ARRAY ? "__builtin_vec_new"
           : routine >= ROUTINE_NEW     ? "__builtin_new"
           : routine                    ? routine_symbol(routine)
                                        : "malloc";
}

static char *parameter_of(const struct check_message *message) {
    if (message->kind == CHECK_NEGATIVE_SIZE)
        return format_text("%s(%s)", allocator_name(message->stack.routine), message->text);
    bool is_call = message->kind == CHECK_SYSCALL || message->kind == CHECK_UNDEFINED_ARGUMENT ||
                   message->kind == CHECK_UNDEFINED_BUFFER;
    return is_call ? format_text("%s", message->text) : NULL;
}

static char *headline(const struct check_message *message) {
    switch (message->kind) {
    case CHECK_READ:
    case CHECK_WRITE:
        return format_text("Invalid %s of size %" PRIu64, message->kind == CHECK_READ ? "read" : "write",
                           message->size);
    case CHECK_BAD_FREE:
        return format_text("Invalid free() / delete / delete[] / realloc()");
    case CHECK_MISMATCHED_FREE:
        return format_text("Mismatched free() / delete / delete []");
    case CHECK_MISMATCHED_SIZE:
        return format_text("Mismatched %s size value: %" PRIu64,
                           message->other == FAMILY_NEW ? "new/delete"
                           : message->other             ? "new[]/delete[]"
                                                        : "malloc/free",
                           message->size);
    case CHECK_MISMATCHED_ALIGNMENT:
        return alignment_headline(message);
    case CHECK_NEGATIVE_SIZE:
        return format_text("Argument '%s' of function %s has a fishy (possibly negative) value: %" PRId64,
                           message->text, allocator_name(message->stack.routine), (int64_t)message->size);
    case CHECK_ZERO_RESIZE:
        return format_text("realloc() with size 0");
    case CHECK_JUMP:
        return format_text("Jump to the invalid address stated on the next line");
    case CHECK_OVERLAP:
        return overlap_headline(message);
    case CHECK_SYSCALL:
        return format_text("Syscall param %s points to unaddressable byte(s)", message->text);
    case CHECK_CLIENT:
        return format_text("Unaddressable byte(s) found during client check request");
    case CHECK_BAD_POOL:
        return format_text("Illegal memory pool address");
    case CHECK_UNDEFINED_BRANCH:
        return format_text("Conditional jump or move depends on uninitialised value(s)");
    case CHECK_UNDEFINED_ADDRESS:
        return format_text("Use of uninitialised value of size %" PRIu64, message->size);
    case CHECK_UNDEFINED_ARGUMENT:
        return format_text("Syscall param %s contains uninitialised byte(s)", message->text);
    case CHECK_UNDEFINED_BUFFER:
        return format_text("Syscall param %s points to uninitialised byte(s)", message->text);
    case CHECK_UNDEFINED_CLIENT:
        return format_text("Uninitialised byte(s) found during client check request");
    default:
        return NULL;
    }
}

static char *place_by_block(uint64_t address, const struct check_block *block) {
    uint64_t distance = address - block->start;
    const char *side = "inside";
    if (address < block->start) {
        side = "before";
        distance = -distance;
    } else if (distance >= block->size) {
        side = "after";
        distance -= block->size;
    }
    return format_text("Address %#" PRIx64 " is %s bytes %s a block of size %s %s", address,
                       grouped(distance).text, side, grouped(block->size).text,
                       block->is_freed ? "free'd" : "alloc'd");
}

static char *place_elsewhere(uint64_t address, struct code_map *code, uint32_t space) {
    uint64_t offset = 0;
    const char *variable = code_map_variable(code, space, address, &offset);
    if (variable)
        return format_text("Address %#" PRIx64 " is %" PRIu64 " bytes inside data symbol \"%s\"", address,
                           offset, variable);
    return format_text("Address 0x%" PRIx64 " is not malloc'd or (recently) free'd", address);
}

static void explain_address(struct finding *finding, const struct check_message *message,
                            struct code_map *code, uint32_t space) {
    if (message->below_stack) {
        finding->freed.text =
            format_text("Address %#" PRIx64 " is on thread %u's stack", message->address, finding->thread);
        finding->allocated.text = format_text("%" PRIu64 " bytes below stack pointer", message->below_stack);
        return;
    }
    if (message->is_on_stack) {
        finding->allocated.text =
            format_text("Address %#" PRIx64 " is on thread %u's stack", message->address, finding->thread);
        return;
    }
    if (!message->block.is_known) {
        finding->allocated.text = place_elsewhere(message->address, code, space);
        return;
    }
    char *place = place_by_block(message->address, &message->block);
    if (message->block.is_freed)
        finding->freed = (struct remark){place, code_map_stack(code, space, &message->freed)};
    finding->allocated =
        (struct remark){message->block.is_freed ? format_text("Block was alloc'd at") : place,
                        code_map_stack(code, space, &message->allocated)};
}

static void explain_origin(struct finding *finding, const struct check_origin *origin, struct code_map *code,
                           uint32_t space) {
    static const char *const causes[] = {[ORIGIN_HEAP] = "a heap allocation",
                                         [ORIGIN_STACK] = "a stack allocation",
                                         [ORIGIN_CLIENT] = "a client request"};
    if (origin->kind == ORIGIN_UNKNOWN)
        return;
    finding->origin_kind = origin->kind;
    finding->origin.text = format_text("Uninitialised value was created by %s", causes[origin->kind]);
    finding->origin.stack = origin->kind == ORIGIN_STACK ? code_map_function(code, space, &origin->stack)
                                                         : code_map_stack(code, space, &origin->stack);
    finding->variable = code_map_origin_variable(code, space, origin);
}

static bool has_address(enum check_message_kind kind) {
    return kind < CHECK_REPEATS && kind != CHECK_OVERLAP && kind != CHECK_NEGATIVE_SIZE &&
           (kind < CHECK_UNDEFINED_BRANCH || kind >= CHECK_UNDEFINED_BUFFER);
}

struct finding *finding_create(const struct check_message *message, struct code_map *code, uint32_t space,
                               uint32_t thread) {
    struct finding *finding = allocate(1, sizeof *finding);
    *finding = (struct finding){
        .kind = message->kind,
        .leak = message->leak,
        .thread = thread,
        .count = 1,
        .address = message->address,
        .size = message->size,
        .is_write = message->kind == CHECK_WRITE || (message->kind == CHECK_SYSCALL && message->other),
        .is_error = true,
        .block = message->block,
        .headline = headline(message),
        .parameter = parameter_of(message),
        .stack = code_map_stack(code, space, &message->stack),
    };
    if (message->kind == CHECK_LEAK) {
        finding->blocks = message->count;
        finding->indirect_bytes = message->other;
    } else if (has_address(message->kind)) {
        explain_address(finding, message, code, space);
    }
    if (is_undefined_use(message->kind))
        explain_origin(finding, &message->origin, code, space);
    return finding;
}

void finding_number_leak(struct finding *finding, size_t record, size_t records) {
    char parts[96] = "";
    if (finding->indirect_bytes)
        snprintf(parts, sizeof parts, " (%s direct, %s indirect)", grouped(finding->size).text,
                 grouped(finding->indirect_bytes).text);
    finding->headline = format_text("%s%s bytes in %s blocks are %s in loss record %s of %s",
                                    grouped(finding->size + finding->indirect_bytes).text, parts,
                                    grouped(finding->blocks).text, leak_kind_phrases[finding->leak],
                                    grouped(record).text, grouped(records).text);
}

void finding_destroy(struct finding *finding) {
    free(finding->headline);
    free(finding->parameter);
    free(finding->freed.text);
    free(finding->allocated.text);
    free(finding->origin.text);
    free(finding->variable);
    arrfree(finding->origin.stack);
    arrfree(finding->stack);
    arrfree(finding->freed.stack);
    arrfree(finding->allocated.stack);
    free(finding);
}

const char *finding_kind_name(const struct finding *finding) {
    const struct check_block *block = &finding->block;
    switch (finding->kind) {
    case CHECK_BAD_FREE:
        return block->is_freed && finding->address == block->start ? "double-free" : "invalid-free";
    case CHECK_BAD_POOL:
        return "invalid-free";
    case CHECK_MISMATCHED_FREE:
    case CHECK_MISMATCHED_SIZE:
    case CHECK_MISMATCHED_ALIGNMENT:
        return "mismatched-free";
    case CHECK_NEGATIVE_SIZE:
    case CHECK_ZERO_RESIZE:
        return "invalid-size";
    case CHECK_JUMP:
        return "invalid-jump";
    case CHECK_OVERLAP:
        return "overlap";
    case CHECK_LEAK:
        return "leak";
    case CHECK_UNDEFINED_BRANCH:
        return "uninitialised-branch";
    case CHECK_UNDEFINED_ADDRESS:
        return "uninitialised-address";
    case CHECK_UNDEFINED_ARGUMENT:
    case CHECK_UNDEFINED_BUFFER:
        return "uninitialised-syscall";
    case CHECK_UNDEFINED_CLIENT:
        return "uninitialised-request";
    default:
        if (block->is_freed && finding->address - block->start < block->size)
            return "use-after-free";
        return finding->is_write ? "invalid-write" : "invalid-read";
    }
}

/* By the outermost of the operators that the stack starts with; -1 if their caller has no debug information.
 */
static int family_shown(const struct frame *stack) {
    int family = FAMILY_MALLOC;
    for (size_t i = 0; i < arrlenu(stack); i++) {
        const char *symbol = stack[i].symbol ?: "";
        if (starts_with(symbol, "_Znw") || starts_with(symbol, "_Zdl"))
            family = FAMILY_NEW;
        else if (starts_with(symbol, "_Zna") || starts_with(symbol, "_Zda"))
            family = FAMILY_NEW_ARRAY;
        else if (i)
            return stack[i].file || family == FAMILY_NEW_ARRAY ? family : -1;
    }
    return -1;
}

bool is_sure_mismatch(const struct finding *finding) {
    int allocated = family_shown(finding->allocated.stack), freed = family_shown(finding->stack);
    return allocated >= 0 && freed >= 0 && allocated != freed;
}

static bool same_text(const char *one, const char *other) {
    return one == other || (one && other && strcmp(one, other) == 0);
}

/* Processes load a module at different pages. A replacement's many instructions count as one. */
static uint64_t place_in_page(const struct frame *frame) {
    return frame->is_replacement ? 0 : frame->pc % 4096;
}

static bool same_frame(const struct frame *one, const struct frame *other) {
    return place_in_page(one) == place_in_page(other) && one->line == other->line &&
           same_text(one->function, other->function) && same_text(one->module, other->module);
}

static size_t context_depth(const struct finding *finding) {
    size_t frames = 0;
    for (size_t pcs = 0; frames < arrlenu(finding->stack); frames++)
        if ((frames == 0 || finding->stack[frames].pc != finding->stack[frames - 1].pc) &&
            pcs++ == CONTEXT_FRAMES)
            break;
    return frames;
}

bool finding_repeats(const struct finding *one, const struct finding *other) {
    size_t depth = context_depth(one);
    if (one->kind != other->kind || finding_kind_name(one) != finding_kind_name(other) ||
        !same_text(one->parameter, other->parameter) || depth != context_depth(other))
        return false;
    for (size_t i = 0; i < depth; i++)
        if (!same_frame(&one->stack[i], &other->stack[i]))
            return false;
    return true;
}

uint64_t finding_hash(const struct finding *finding) {
    uint64_t hash = finding->kind;
    for (size_t i = 0, depth = context_depth(finding); i < depth; i++) {
        const struct frame *frame = &finding->stack[i];
        hash = XXH3_64bits_withSeed(frame->function, strlen(frame->function), hash + place_in_page(frame));
    }
    return hash;
}
