/*
 * What the kernel writes for io_uring. Requests and completions may pass with no system call, so the rings
 * are also read whenever the program meets undefined memory. Their entries stay in place after they are
 * consumed.
 */
#include "engine/runtime/check/state.h"
#include "engine/runtime/guarded.h"

#include <linux/io_uring.h>
#include <linux/stat.h>
#include <sys/socket.h>

enum {
    RING_LIMIT = 256,
    GROUP_LIMIT = 256,
    MOST_VECTORS = 1024,
    NO_SUBMISSION_ARRAY = 1 << 16,
    OWN_MEMORY = 1 << 14
};

struct ring {
    int fd;
    struct io_uring_params layout;
    uint64_t submissions, completions, entries; /* as they are mapped, or 0 */
    uint32_t submitted, completed;              /* as far as they have been read here */
};

/* Part of what a request reads into. */
struct awaited {
    const struct ring *ring;
    uint64_t user_data, address, size;
    uint64_t skipped; /* bytes of the result that go to earlier parts */
};

uint32_t ring_count;
static struct ring rings[RING_LIMIT];
static struct io_uring_buf_reg groups[GROUP_LIMIT]; /* of buffers that the kernel chooses from */
static uint32_t group_count, lock;
static struct pages awaited;
static size_t awaited_count;

static void await(struct awaited part) {
    if (grow_pages(&awaited, (awaited_count + 1) * sizeof part))
        ((struct awaited *)awaited.start)[awaited_count++] = part;
    else
        define_bytes(part.address, part.size);
}

static void await_vector(struct awaited part, uint64_t vector, uint64_t count) {
    struct iovec element;
    for (uint64_t i = 0; i < lesser(count, MOST_VECTORS) &&
                         read_program(&element, vector + i * sizeof element, sizeof element);
         i++) {
        part.address = (uint64_t)element.iov_base;
        part.size = element.iov_len;
        await(part);
        part.skipped += part.size;
    }
}

static void await_message(struct awaited part, uint64_t address) {
    struct msghdr message;
    if (!read_program(&message, address, sizeof message))
        return;
    define_bytes(address, sizeof message);
    define_bytes((uint64_t)message.msg_name, message.msg_name ? message.msg_namelen : 0);
    define_bytes((uint64_t)message.msg_control, message.msg_controllen);
    await_vector(part, (uint64_t)message.msg_iov, message.msg_iovlen);
}

/* Small results, and those of operations that are newer than this, are defined at once. */
static void take_request(const struct ring *ring, const struct io_uring_sqe *request) {
    struct awaited part = {ring, request->user_data, request->addr, request->len};
    unsigned code = request->opcode;
    if (request->flags & IOSQE_BUFFER_SELECT)
        return;
    if (code == IORING_OP_READ || code == IORING_OP_READ_FIXED || code == IORING_OP_RECV)
        await(part);
    else if (code == IORING_OP_READV)
        await_vector(part, request->addr, request->len);
    else if (code == IORING_OP_RECVMSG)
        await_message(part, request->addr);
    else if (code == IORING_OP_PROVIDE_BUFFERS)
        define_bytes(request->addr,
                     allowed_bytes(request->addr, (uint64_t)request->len * (uint16_t)request->fd));
    else if (code == IORING_OP_ACCEPT && request->addr)
        define_bytes(request->addr, sizeof(struct sockaddr_storage));
    if (code == IORING_OP_STATX || code > IORING_OP_SENDMSG_ZC || code == IORING_OP_GETXATTR ||
        code == IORING_OP_FGETXATTR)
        define_bytes(request->addr2,
                     greater(sizeof(struct statx), code == IORING_OP_STATX ? 0 : lesser(request->len, PAGE)));
    if (code > IORING_OP_SENDMSG_ZC)
        define_bytes(request->addr, PAGE);
}

static void define_chosen_buffer(unsigned number, uint64_t size) {
    struct io_uring_buf buffer;
    for (uint32_t i = 0; i < group_count; i++)
        for (uint32_t j = 0; j < groups[i].ring_entries &&
                             read_program(&buffer, groups[i].ring_addr + j * sizeof buffer, sizeof buffer);
             j++)
            if (buffer.bid == number)
                define_bytes(buffer.addr, lesser(buffer.len, size));
}

/* With no completion, all that the ring awaits is defined. So is all under a number that several requests
 * have. */
static void settle(const struct ring *ring, const struct io_uring_cqe *completion) {
    struct awaited *parts = awaited.start;
    size_t kept = 0, requests = 0;
    for (size_t i = 0; completion && i < awaited_count; i++)
        requests += parts[i].ring == ring && parts[i].user_data == completion->user_data && !parts[i].skipped;
    uint64_t filled = !completion || requests > 1 ? UINT64_MAX
                      : completion->res > 0       ? (uint64_t)completion->res
                                                  : 0;
    for (size_t i = 0; i < awaited_count; i++)
        if (parts[i].ring != ring || (completion && parts[i].user_data != completion->user_data))
            parts[kept++] = parts[i];
        else if (filled > parts[i].skipped)
            define_bytes(parts[i].address, lesser(parts[i].size, filled - parts[i].skipped));
    awaited_count = kept;
}

static uint32_t read_counter(uint64_t address, uint32_t otherwise) {
    uint64_t word;
    return read_word(address, &word) ? (uint32_t)word : otherwise;
}

static void read_submissions(struct ring *ring) {
    const struct io_uring_params *layout = &ring->layout;
    uint32_t tail = read_counter(ring->submissions + layout->sq_off.tail, ring->submitted);
    struct io_uring_sqe request;
    for (uint32_t at = tail - (uint32_t)lesser(tail - ring->submitted, layout->sq_entries); at != tail;
         at++) {
        uint64_t index = at % layout->sq_entries;
        if (!(layout->flags & NO_SUBMISSION_ARRAY))
            index = read_counter(ring->submissions + layout->sq_off.array + index * sizeof at, 0) %
                    layout->sq_entries;
        if (read_program(&request,
                         ring->entries + (index * sizeof request << !!(layout->flags & IORING_SETUP_SQE128)),
                         sizeof request))
            take_request(ring, &request);
    }
    ring->submitted = tail;
}

/* Up to a tail that was read before the submissions were, so that each completion's request is known. */
static void read_completions(struct ring *ring, uint32_t tail) {
    const struct io_uring_params *layout = &ring->layout;
    struct io_uring_cqe completion;
    if (tail - ring->completed > layout->cq_entries)
        settle(ring, NULL);
    for (uint32_t at = tail - (uint32_t)lesser(tail - ring->completed, layout->cq_entries); at != tail;
         at++) {
        uint64_t offset = at % layout->cq_entries * sizeof completion
                          << !!(layout->flags & IORING_SETUP_CQE32);
        if (!read_program(&completion,
                          (ring->completions ?: ring->submissions) + layout->cq_off.cqes + offset,
                          sizeof completion))
            break;
        if ((completion.flags & IORING_CQE_F_BUFFER) && completion.res > 0)
            define_chosen_buffer(completion.flags >> IORING_CQE_BUFFER_SHIFT, (uint64_t)completion.res);
        settle(ring, &completion);
    }
    ring->completed = tail;
}

void catch_up_with_rings(void) {
    acquire_lightly(&lock);
    for (struct ring *ring = rings; ring < rings + ring_count; ring++) {
        if (!ring->submissions || !ring->entries)
            continue;
        uint32_t tail = read_counter((ring->completions ?: ring->submissions) + ring->layout.cq_off.tail,
                                     ring->completed);
        read_submissions(ring);
        read_completions(ring, tail);
    }
    release(&lock);
}

/* A ring that has been unmapped leaves its place free. */
static void add_ring(int fd, uint64_t layout) {
    struct ring *ring = rings;
    while (ring < rings + ring_count && ring->layout.sq_entries)
        ring++;
    if (ring == rings + RING_LIMIT)
        return;
    *ring = (struct ring){fd};
    read_program(&ring->layout, layout, sizeof ring->layout);
    if (ring->layout.flags & OWN_MEMORY) { /* the last word of each set of offsets is then an address */
        ring->entries = ((const uint64_t *)(&ring->layout.sq_off + 1))[-1];
        ring->submissions = ((const uint64_t *)(&ring->layout.cq_off + 1))[-1];
    }
    ring_count += ring == rings + ring_count;
}

static void note_ring_mapping(struct ring *ring, const struct syscall *call, uint64_t result) {
    const uint64_t *arguments = call->arguments;
    if (call->number == SYS_munmap && ring->submissions && ring->submissions - arguments[0] < arguments[1]) {
        settle(ring, NULL);
        *ring = (struct ring){-1};
    } else if (call->number == SYS_mmap && (int)arguments[4] == ring->fd &&
               !(ring->submissions && ring->entries)) {
        *(arguments[5] == IORING_OFF_SQES      ? &ring->entries
          : arguments[5] == IORING_OFF_CQ_RING ? &ring->completions
                                               : &ring->submissions) = result;
    } else if (call->number == SYS_mmap && (int)arguments[4] == ring->fd &&
               arguments[5] == IORING_OFF_CQ_RING) {
        ring->completions = result;
    }
}

void note_ring_call(const struct syscall *call, uint64_t result) {
    if (!ring_count && call->number != SYS_io_uring_setup)
        return;
    acquire_lightly(&lock);
    if (call->number == SYS_io_uring_setup)
        add_ring((int)result, call->arguments[1]);
    else if (call->number == SYS_io_uring_register &&
             (uint16_t)call->arguments[1] == IORING_REGISTER_PBUF_RING && group_count < GROUP_LIMIT)
        group_count += read_program(&groups[group_count], call->arguments[2], sizeof *groups);
    for (struct ring *ring = rings; ring < rings + ring_count; ring++)
        note_ring_mapping(ring, call, result);
    release(&lock);
}
