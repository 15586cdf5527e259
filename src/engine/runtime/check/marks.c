/* The shadow and the mappings of memory that the program names, which may be anywhere or nowhere. */
#include "engine/runtime/check/shadow.h"
#include "engine/runtime/check/state.h"
#include "engine/runtime/memory.h"

enum { LONG_MARK = 1 << 20 };

static bool is_given_back(uint64_t address) {
    return address < SHADOW_END && checker.given_back[address / TEBIBYTE];
}

uint64_t shadowed_size_elsewhere(uint64_t address, uint64_t size) {
    uint64_t end = address < RESERVATION_START ? RESERVATION_START
                   : is_given_back(address)    ? (address | (TEBIBYTE - 1)) - SHADOW_SKEW
                                               : 0;
    return address < end ? lesser(size, end - address) : 0;
}

bool is_checkers_own(uint64_t start, uint64_t size) {
    if (is_heap_address(start) && is_heap_address(start + size))
        return false;
    for (uint64_t at = greater(start, RESERVATION_START) & -TEBIBYTE; at < lesser(start + size, SHADOW_END);
         at += TEBIBYTE)
        if (!is_given_back(at))
            return true;
    return false;
}

/* A tebibyte of shadow can trade places with the memory that it stands for, if none of that is in use. */
bool make_way(uint64_t start, uint64_t size) {
    for (uint64_t at = start & -TEBIBYTE; at >= SHADOW_START && at < lesser(start + size, 64 * TEBIBYTE);
         at += TEBIBYTE) {
        uint64_t shadow = page_down((uint64_t)shadow_of(at));
        if (is_given_back(at) || !reserve_pages(shadow, TEBIBYTE, MAP_FIXED_NOREPLACE))
            continue;
        SYSCALL(munmap, at, TEBIBYTE);
        checker.given_back[at / TEBIBYTE] = true;
    }
    return !is_checkers_own(start, size);
}

static struct range marked_part(uint64_t address, uint64_t size) {
    struct range part = {address, address + shadowed_size(address, size)};
    if (!is_heap_address(address))
        part =
            (struct range){greater(part.start, checker.marked.start), lesser(part.end, checker.marked.end)};
    return part.start < part.end ? part : (struct range){address, address};
}

uint64_t allowed_bytes(uint64_t address, uint64_t size) {
    struct range part = marked_part(address, size);
    uint64_t end = part.start + shadow_allowed(part.start, part.end - part.start);
    return end < part.end ? end - address : size;
}

void reset_shadow(uint64_t address, uint64_t size) {
    enum { WORTH_A_CALL = 16 * PAGE };
    size = shadowed_size(address, size);
    uint64_t head = -(uint64_t)shadow_of(address) % PAGE;
    if (checker.settings->ignores_undefined || size < WORTH_A_CALL || is_heap_address(address))
        return define_bytes(address, size);
    define_bytes(address, head);
    SYSCALL(madvise, shadow_of(address + head), page_down(size - head), MADV_DONTNEED);
    define_bytes(address + head + page_down(size - head), (size - head) % PAGE);
}

static void allow(uint64_t address, uint64_t size) {
    struct range part = marked_part(address, size);
    if (part.end - part.start >= LONG_MARK)
        shadow_forget(part.start, part.end - part.start);
    else
        shadow_allow(part.start, part.end - part.start);
    if (part.end - part.start < size)
        reset_shadow(address, size);
}

struct range stack_around(uint64_t stack_pointer) {
    const struct range_value *mapping = first_overlap(&checker.mappings, stack_pointer, stack_pointer + 1);
    if (mapping)
        return mapping->value % MAPPING_KINDS == MAPPING_STACK ? (struct range){mapping->start, mapping->end}
                                                               : (struct range){0};
    bool is_first = checker.first_stack - stack_pointer <= checker.stack_limit;
    return is_first ? (struct range){checker.first_stack - checker.stack_limit, USER_SPACE_END}
                    : (struct range){0};
}

/* Nothing would lift a mark on the stack when its frame ends, so none is made there. */
void mark_range(uint64_t address, uint64_t size, bool is_allowed) {
    size = heap_markable_size(address, shadowed_size(address, size));
    if (is_allowed || !size || stack_around(address).end) {
        allow(address, size);
        return;
    }
    if (!is_heap_address(address))
        checker.marked = widened(checker.marked, address, address + size);
    shadow_forbid(address, size);
}

void use_small_shadow_pages(uint64_t start, uint64_t size) {
    if (!checker.settings->ignores_undefined)
        SYSCALL(madvise, page_down((uint64_t)shadow_of(start)), shadowed_size(start, size) + PAGE,
                MADV_NOHUGEPAGE);
}

/* Each stack gets a value of its own, since equal neighbours merge. */
void note_program_mapping(uint64_t start, uint64_t size, enum mapping_kind kind) {
    assign_range(&checker.mappings, start, start + page_up(size),
                 kind == MAPPING_STACK ? start + kind : kind);
    assign_range(&checker.dead_stacks, start, start + page_up(size), 0);
    if (is_heap_address(start))
        return define_bytes(start, size);
    allow(start, page_up(size));
    if (kind == MAPPING_STACK)
        use_small_shadow_pages(start, size);
}
