/* The client requests of valgrind.h and memcheck.h. Their numbers are part of Valgrind's binary interface. */
#include "engine/runtime/check/pools.h"
#include "engine/runtime/check/state.h"
#include "engine/runtime/guarded.h"

enum {
    RUNNING_ON_VALGRIND = 0x1001,
    DISCARD_TRANSLATIONS,
    COUNT_ERRORS = 0x1201,
    MALLOCLIKE_BLOCK = 0x1301,
    FREELIKE_BLOCK,
    CREATE_MEMPOOL,
    DESTROY_MEMPOOL,
    MEMPOOL_ALLOC,
    MEMPOOL_FREE,
    MEMPOOL_TRIM,
    MOVE_MEMPOOL,
    MEMPOOL_CHANGE,
    MEMPOOL_EXISTS,
    RESIZEINPLACE_BLOCK,
    PRINTF = 0x1403,
    PRINTF_BACKTRACE,
    STACK_REGISTER = 0x1501,
    STACK_DEREGISTER,
    STACK_CHANGE,
    CHANGE_ERR_DISABLEMENT = 0x1801,
    MEMCHECK_BASE = 'M' << 24 | 'C' << 16,
    MAKE_MEM_NOACCESS = MEMCHECK_BASE,
    MAKE_MEM_UNDEFINED,
    MAKE_MEM_DEFINED,
    DISCARD,
    CHECK_MEM_IS_ADDRESSABLE,
    CHECK_MEM_IS_DEFINED,
    DO_LEAK_CHECK,
    COUNT_LEAKS,
    GET_VBITS,
    SET_VBITS,
    CREATE_BLOCK,
    MAKE_MEM_DEFINED_IF_ADDRESSABLE,
    COUNT_LEAK_BLOCKS,
    ENABLE_REPORTING_IN_RANGE,
    DISABLE_REPORTING_IN_RANGE,
};

struct client_request {
    uint64_t number, arguments[5];
    uint32_t stack;
    struct origin origin;   /* for what it makes undefined */
    struct mistake mistake; /* reported once the lock is released, if its kind is not 0 */
};

static void guard(const struct block *block, uint64_t red_zone) {
    mark_range(block->start - red_zone, red_zone, false);
    mark_range(block->start + block->size, red_zone, false);
}

static void add_block(struct client_request *request, struct pool *pool, uint64_t start, uint64_t size,
                      uint64_t red_zone, bool is_zeroed) {
    pool_add(pool, start, size, request->stack);
    mark_range(start, size, true);
    undefine_bytes(start, is_zeroed ? 0 : size, request->origin);
    guard(&pool->blocks->block, red_zone);
}

static void remove_block(struct pool_block *block, uint32_t stack) {
    if (block->pool->flags & POOL_FREES_CONTENTS) {
        for (struct pool_block *inner = pool_loose()->blocks, *next; inner; inner = next) {
            next = inner->next;
            if (inner->block.start - block->block.start < block->block.size)
                pool_remove(inner, stack);
        }
    }
    mark_range(block->block.start, block->block.size, false);
    pool_remove(block, stack);
}

static struct pool_block *named_block(struct client_request *request, const struct pool *pool,
                                      uint64_t start) {
    struct pool_block *block = pool_block_at(pool, start);
    if (!block)
        request->mistake = (struct mistake){.kind = CHECK_BAD_FREE, .address = start};
    return block;
}

static void resize_in_place(struct client_request *request, uint64_t start, uint64_t size,
                            uint64_t red_zone) {
    struct pool_block *block = named_block(request, pool_loose(), start);
    if (!block)
        return;
    uint64_t old_size = block->block.size;
    mark_range(start + lesser(size, old_size), greater(size, old_size) - lesser(size, old_size),
               size > old_size);
    undefine_bytes(start + old_size, greater(size, old_size) - old_size, request->origin);
    pool_move(block, start, size);
    guard(&block->block, red_zone);
}

/* Keeps only what lies in the range. */
static void trim(struct pool *pool, uint64_t start, uint64_t end, uint32_t stack) {
    for (struct pool_block *block = pool->blocks, *next; block; block = next) {
        uint64_t old_start = block->block.start, old_end = old_start + block->block.size;
        uint64_t new_start = greater(old_start, start), new_end = lesser(old_end, end);
        next = block->next;
        if (new_start < new_end || (old_start == old_end && old_start >= start && old_start < end)) {
            mark_range(old_start, new_start - old_start, false);
            mark_range(new_end, old_end - new_end, false);
            pool_move(block, new_start, new_end - new_start);
        } else {
            remove_block(block, stack);
        }
    }
}

static void destroy(struct pool *pool, uint32_t stack) {
    while (pool->blocks)
        remove_block(pool->blocks, stack);
    pool_destroy(pool);
}

static void change_pool(struct client_request *request, struct pool *pool) {
    const uint64_t *arguments = request->arguments;
    struct pool_block *block = NULL;
    if (request->number == DESTROY_MEMPOOL)
        destroy(pool, request->stack);
    else if (request->number == MEMPOOL_ALLOC)
        add_block(request, pool, arguments[1], arguments[2], pool->red_zone, pool->is_zeroed);
    else if (request->number == MEMPOOL_TRIM)
        trim(pool, arguments[1], arguments[1] + arguments[2], request->stack);
    else if (request->number == MOVE_MEMPOOL)
        pool_rename(pool, arguments[1]);
    else if ((block = named_block(request, pool, arguments[1])) && request->number == MEMPOOL_FREE)
        remove_block(block, request->stack);
    else if (block)
        pool_move(block, arguments[2], arguments[3]);
}

static void change_loose_block(struct client_request *request) {
    const uint64_t *arguments = request->arguments;
    struct pool_block *block = NULL;
    if (request->number == MALLOCLIKE_BLOCK)
        add_block(request, pool_loose(), arguments[0], arguments[1], arguments[2], arguments[3]);
    else if (request->number == RESIZEINPLACE_BLOCK)
        resize_in_place(request, arguments[0], arguments[2], arguments[3]);
    else if ((block = named_block(request, pool_loose(), arguments[0])))
        remove_block(block, request->stack);
}

static uint64_t serve_pool_request(struct client_request *request) {
    const uint64_t *arguments = request->arguments;
    struct pool *pool = pool_find(arguments[0]);
    if (request->number == MALLOCLIKE_BLOCK || request->number == FREELIKE_BLOCK ||
        request->number == RESIZEINPLACE_BLOCK) {
        if (arguments[0])
            change_loose_block(request);
    } else if (request->number == CREATE_MEMPOOL && !pool) {
        pool_create(arguments[0], arguments[1], arguments[3])->is_zeroed = arguments[2];
    } else if (request->number != MEMPOOL_EXISTS && (!pool || request->number == CREATE_MEMPOOL)) {
        request->mistake = (struct mistake){.kind = CHECK_BAD_POOL, .address = arguments[0]};
    } else if (request->number != MEMPOOL_EXISTS) {
        change_pool(request, pool);
    }
    return pool != NULL;
}

static uint64_t serve_under_lock(struct thread *thread, struct client_request *request) {
    uint64_t start = request->arguments[0], size = request->arguments[1], result = UINT64_MAX;
    if (request->number < MEMCHECK_BASE)
        request->stack = current_stack(thread, ROUTINE_NONE, 0);
    request->origin = origin_here(thread, request->number < MEMCHECK_BASE ? ORIGIN_HEAP : ORIGIN_CLIENT);
    lock_checker(thread);
    if (request->number < MEMCHECK_BASE)
        result = serve_pool_request(request);
    else if (request->number >= ENABLE_REPORTING_IN_RANGE)
        assign_range(&checker.silenced, start, start + size, request->number == DISABLE_REPORTING_IN_RANGE);
    else
        mark_range(start, size, request->number != MAKE_MEM_NOACCESS);
    if (request->number == MAKE_MEM_UNDEFINED)
        undefine_bytes(start, size, request->origin);
    release(&checker.lock);
    if (request->mistake.kind)
        report_mistake(thread, request->mistake);
    return result;
}

/* Returns the first bad byte, or 0. */
static uint64_t check_range(struct thread *thread, uint64_t start, uint64_t size, bool must_be_defined) {
    uint64_t allowed = allowed_bytes(start, mapped_bytes(start, size));
    uint64_t defined = must_be_defined ? defined_bytes(start, allowed) : allowed;
    if (defined < allowed)
        report_mistake(thread, (struct mistake){CHECK_UNDEFINED_CLIENT, .address = start + defined,
                                                .size = size, .origin = origin_at(thread, start + defined)});
    if (allowed < size)
        report_mistake(thread, (struct mistake){CHECK_CLIENT, .address = start + allowed, .size = size});
    return defined < size ? start + defined : 0;
}

static uint64_t exchange_bits(struct thread *thread, const struct client_request *request) {
    enum { DONE = 1, NOT_ADDRESSABLE = 3 };
    uint64_t start = request->arguments[0], array = request->arguments[1], size = request->arguments[2];
    if (allowed_bytes(start, mapped_bytes(start, size)) < size ||
        allowed_bytes(array, mapped_bytes(array, size)) < size)
        return NOT_ADDRESSABLE;
    struct origin origin = origin_here(thread, ORIGIN_CLIENT);
    for (uint64_t i = 0; i < size; i++) {
        uint8_t bits = 0;
        if (request->number == GET_VBITS) {
            load_bits(thread, start + i, 1, false, &bits, &origin);
            write_defined(array + i, &bits, 1);
        } else if (!checker.settings->ignores_undefined && read_program(&bits, array + i, 1)) {
            store_bits(start + i, 1, &bits, origin);
        }
    }
    return DONE;
}

static uint64_t count_leaks(const struct client_request *request) {
    const struct check_amount *leaks = checker.last_search.leaks;
    struct check_amount lost = {leaks[LEAK_DEFINITE].bytes + leaks[LEAK_INDIRECT].bytes,
                                leaks[LEAK_DEFINITE].blocks + leaks[LEAK_INDIRECT].blocks};
    const struct check_amount answers[] = {lost, leaks[LEAK_POSSIBLE], leaks[LEAK_REACHABLE],
                                           checker.last_search.suppressed};
    for (size_t i = 0; i < COUNT_OF(answers); i++)
        write_defined(request->arguments[i],
                      request->number == COUNT_LEAKS ? &answers[i].bytes : &answers[i].blocks,
                      sizeof(uint64_t));
    return 0;
}

/* Other tools' requests are passed over, as Memcheck does. */
static void name_unsupported(struct thread *thread, uint64_t number) {
    static uint64_t named[32];
    if (number >> 16 && number >> 16 != MEMCHECK_BASE >> 16)
        return;
    for (size_t i = 0; i < COUNT_OF(named) && named[i] != number; i++) {
        if (named[i])
            continue;
        char text[128];
        append_text(append_number(append_text(text, "client request 0x"), named[i] = number, 16),
                    " of valgrind.h is not supported, and does nothing");
        send_text(thread, CHECK_NOTICE, text);
        return;
    }
}

static uint64_t serve(struct thread *thread, struct client_request *request, uint64_t otherwise) {
    static uint64_t stacks;
    const uint64_t *arguments = request->arguments;
    switch (request->number) {
    case RUNNING_ON_VALGRIND:
        return 1;
    case MALLOCLIKE_BLOCK ... RESIZEINPLACE_BLOCK:
    case MAKE_MEM_NOACCESS ... MAKE_MEM_DEFINED:
    case ENABLE_REPORTING_IN_RANGE ... DISABLE_REPORTING_IN_RANGE:
        return serve_under_lock(thread, request);
    case CHECK_MEM_IS_ADDRESSABLE ... CHECK_MEM_IS_DEFINED:
        return check_range(thread, arguments[0], arguments[1], request->number == CHECK_MEM_IS_DEFINED);
    case GET_VBITS ... SET_VBITS:
        return exchange_bits(thread, request);
    case MAKE_MEM_DEFINED_IF_ADDRESSABLE:
        define_bytes(arguments[0], arguments[1]);
        return UINT64_MAX;
    case PRINTF ... PRINTF_BACKTRACE:
        return print_for_program(thread, arguments[0], arguments[1], request->number == PRINTF_BACKTRACE);
    case STACK_REGISTER: /* any memory may be a stack here */
        return __atomic_add_fetch(&stacks, 1, __ATOMIC_RELAXED);
    case STACK_DEREGISTER ... STACK_CHANGE:
    case DISCARD_TRANSLATIONS: /* changed code is noticed anyway */
        return otherwise;
    case CHANGE_ERR_DISABLEMENT:
        own(thread)->silence += (int32_t)arguments[0] > 0 ? 1 : -(own(thread)->silence > 0);
        return otherwise;
    case COUNT_ERRORS:
        send_repeats(thread);
        new_message(thread, CHECK_COUNT_ERRORS);
        return send_message(thread);
    case DO_LEAK_CHECK:
        search_for_leaks(thread, arguments[0] ? 0 : checker.settings->listed_leaks,
                         arguments[1] <= SEARCH_FOR_NEW ? (enum search_purpose)arguments[1] : SEARCH_FOR_ALL);
        return 0;
    case COUNT_LEAKS:
    case COUNT_LEAK_BLOCKS:
        return count_leaks(request);
    case REQUEST_OVERLAP:
        report_mistake(thread, (struct mistake){CHECK_OVERLAP, .address = arguments[0], .other = arguments[1],
                                                .size = arguments[2]});
        return 0;
    default:
        name_unsupported(thread, request->number);
        return otherwise;
    }
}

void serve_request(struct thread *thread) {
    struct client_request request = {0};
    if (read_program(&request, thread->registers[REQUEST_REGISTER], offsetof(struct client_request, stack)))
        thread->registers[REPLY_REGISTER] = serve(thread, &request, thread->registers[REPLY_REGISTER]);
    define_registers(thread, undefined_bit(REPLY_REGISTER));
}
