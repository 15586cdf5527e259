#include "engine/runtime/channel.h"

#include "abi/shadow.h"
#include "engine/runtime/log.h"
#include "engine/runtime/tool.h"

#include <linux/futex.h>
#include <time.h>

enum { SUPERVISOR_CHECK_NS = 100 * 1000 * 1000, ATTACH_ATTEMPTS = 4 };

struct segment {
    int32_t id;
    char *channels;
};

static struct pages segments;
static size_t segment_count;

static long attach_apart(int32_t id, size_t most) {
    long address = SYSCALL(shmat, id, place_apart(most), 0);
    return address == -EINVAL ? SYSCALL(shmat, id, 0, 0) : address;
}

bool attach_session(int32_t id) {
    long address = attach_apart(id, sizeof *process.session);
    process.session = (struct session *)address;
    process.session_id = id;
    if (!is_error(address))
        choose_tool();
    return !is_error(address);
}

void claim_session(struct thread *thread) {
    uint32_t user = (uint32_t)SYSCALL(geteuid);
    if (user != process.session->owner) {
        thread->channel->mailbox.user = user;
        ask_supervisor(thread, REQUEST_GRANT_ACCESS);
    }
}

static char *attach_segment(struct thread *asker, int32_t id) {
    for (size_t i = 0; i < segment_count; i++)
        if (((struct segment *)segments.start)[i].id == id)
            return ((struct segment *)segments.start)[i].channels;
    if (!grow_pages(&segments, (segment_count + 1) * sizeof(struct segment)))
        return NULL;
    long address = attach_apart(id, SEGMENT_CHANNEL_LIMIT * channel_size(CHUNKS));
    for (int attempt = 0; address == -EACCES && asker && attempt < ATTACH_ATTEMPTS; attempt++) {
        claim_session(asker);
        address = attach_apart(id, SEGMENT_CHANNEL_LIMIT * channel_size(CHUNKS));
    }
    if (is_error(address))
        return NULL;
    ((struct segment *)segments.start)[segment_count++] = (struct segment){id, (char *)address};
    return (char *)address;
}

struct channel *attach_channel(struct thread *asker, uint32_t number) {
    struct channel_place place = process.session->places[number];
    acquire(&process.lock);
    char *channels = attach_segment(asker, place.segment);
    release(&process.lock);
    return channels ? (struct channel *)(channels + place.offset) : NULL;
}

static void set_channel_bit(uint64_t *bits, const struct thread *thread) {
    __atomic_fetch_or(&bits[thread->channel_number / 64], 1ULL << thread->channel_number % 64,
                      __ATOMIC_SEQ_CST);
}

void ring_supervisor(const struct thread *thread) {
    struct session *session = process.session;
    set_channel_bit(session->calling, thread);
    __atomic_fetch_add(&session->doorbell, 1, __ATOMIC_SEQ_CST);
    if (__atomic_load_n(&session->supervisor_sleeps, __ATOMIC_SEQ_CST))
        SYSCALL(futex, &session->doorbell, FUTEX_WAKE, 1);
}

bool wait_for_supervisor(struct thread *thread, uint32_t *word, uint32_t value) {
    while (__atomic_load_n(word, __ATOMIC_ACQUIRE) == value) {
        if (__atomic_load_n(process.session->supervisor_lock, __ATOMIC_RELAXED) & FUTEX_OWNER_DIED) {
            if (!__atomic_exchange_n(&thread->group->detached, true, __ATOMIC_SEQ_CST))
                warn("memtick has died, so the program goes on untraced");
            call_all_threads();
            return false;
        }
        SYSCALL(futex, word, FUTEX_WAIT, value, &(struct timespec){.tv_nsec = SUPERVISOR_CHECK_NS});
    }
    return true;
}

bool ask_supervisor(struct thread *thread, enum request request) {
    struct mailbox *mailbox = &thread->channel->mailbox;
    bool was_open = thread->log.is_open;
    log_park(thread);
    __atomic_store_n(&mailbox->request, request, __ATOMIC_RELEASE);
    ring_supervisor(thread);
    bool answered = wait_for_supervisor(thread, &mailbox->request, request);
    if (was_open)
        log_stall(thread);
    return answered;
}

void begin_channel(struct thread *thread, enum beginning how, bool joins_process) {
    thread->log = (struct log){0};
    thread->first_stack_pointer =
        how == BY_FORK ? thread->first_stack_pointer : thread->registers[STACK_POINTER];
    thread->negated_stack_reach = NEGATED_WIDEST_STACK_REACH;
    thread->channel->mailbox.begin = (struct begin_request){
        .how = how,
        .pid = thread->pid,
        .tid = thread->tid,
        .bound_entries = process.bound_entries,
        .joins_process = joins_process,
        .has_foreign_pid = thread->has_foreign_pid,
        .stack_pointer = thread->registers[STACK_POINTER],
        .thread_pointer = thread->thread_pointer,
    };
    ask_supervisor(thread, REQUEST_BEGIN);
    thread->channel_use = thread->channel->begun;
    thread->published = &thread->channel->published;
}

void end_channel(struct thread *thread) {
    log_park(thread);
    __atomic_store_n(&thread->channel->ended, 1, __ATOMIC_RELEASE);
    ring_supervisor(thread);
}

void send_binding(struct thread *thread, struct binding binding) {
    struct channel *channel = thread->channel;
    uint32_t written = channel->bindings_written;
    uint32_t waiting = written - __atomic_load_n(&channel->bindings_read, __ATOMIC_ACQUIRE);
    if (waiting == BINDING_RING)
        ask_supervisor(thread, REQUEST_DRAIN_BINDINGS);
    channel->bindings[written % BINDING_RING] = binding;
    __atomic_store_n(&channel->bindings_written, written + 1, __ATOMIC_RELEASE);
    set_channel_bit(process.session->binding, thread);
    if (waiting == BINDING_RING / 4)
        ring_supervisor(thread);
}

void report_gap(struct thread *thread, enum gap kind, uint64_t address) {
    thread->channel->mailbox.gap.kind = kind;
    thread->channel->mailbox.gap.pc = address;
    ask_supervisor(thread, REQUEST_REPORT_GAP);
}

void report_wait_status(struct thread *thread, int wait_status) {
    thread->channel->wait_status = wait_status;
    __atomic_store_n(&thread->channel->knows_status, 1, __ATOMIC_RELEASE);
}
