// Uses of uninitialised values, and things that only look like them. Comments say what must be reported on
// each line; a case with none must be clean. `origin` marks where the value comes from. NOLINTBEGIN: the
// mistakes are the point
#include <alloca.h>
#include <dirent.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <ifaddrs.h>
#include <linux/io_uring.h>
#include <net/if.h>
#include <netinet/in.h>
#include <poll.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>
#include <valgrind/memcheck.h>

#define CASE(name) __attribute__((noipa)) void name(void)
#define OPAQUE static __attribute__((noipa))
#define BRANCH_ON(condition) ((condition) ? (void)getpid() : (void)0)

static volatile int one = 1;

OPAQUE void *through(void *pointer) {
    __asm__ volatile("" : "+r"(pointer) : : "memory");
    return pointer;
}

/* So that a stale slot holds something defined. */
OPAQUE void fill_stack(void) {
    char bytes[8192];
    through(memset(bytes, 1, sizeof bytes));
}

struct padded {
    char kind;
    long value;
};

CASE(member_of_a_block) {
    struct padded *record = malloc(sizeof *record); /* origin record->value */
    ((struct padded *)through(record))->kind = 1;
    BRANCH_ON(record->kind);
    BRANCH_ON(record->value > 3); /* uninitialised-branch */
    free(record);
}

CASE(member_of_a_local) { /* origin records[1].value */
    struct padded records[2];
    ((struct padded *)through(records))->value = 1;
    BRANCH_ON(records[0].value);
    BRANCH_ON(records[1].value); /* uninitialised-branch */
}

OPAQUE int from_red_zone(int index) { /* origin slots[1] */
    volatile int slots[4];
    slots[0] = 1;
    return slots[index];
}

CASE(local_of_a_leaf) {
    BRANCH_ON(from_red_zone(0));
    fill_stack();
    BRANCH_ON(from_red_zone(one)); /* uninitialised-branch */
}

CASE(large_frame) { /* origin bytes[3000] */
    char bytes[5000];
    through(bytes);
    BRANCH_ON(bytes[3000]); /* uninitialised-branch */
}

CASE(variable_length_array) { /* origin */
    fill_stack();
    char bytes[20 * one];
    through(bytes);
    BRANCH_ON(bytes[19]); /* uninitialised-branch */
}

CASE(below_an_array) {
    volatile char *bytes = through(alloca(one));
    fill_stack();
    BRANCH_ON(bytes[-100 * one]); /* uninitialised-branch */
}

CASE(from_alloca) { /* origin */
    fill_stack();
    int *number = through(alloca(sizeof(int) * one));
    BRANCH_ON(*number); /* uninitialised-branch */
}

CASE(huge_block) {
    char *bytes = malloc(200 << 20); /* origin bytes[5000001] */
    ((char *)through(bytes))[5000000] = 1;
    BRANCH_ON(bytes[5000000]);
    BRANCH_ON(bytes[5000001]); /* uninitialised-branch */
    free(bytes);
}

CASE(kept_by_realloc) {
    char *bytes = through(malloc(2 << 20)); /* origin */
    bytes[0] = 1;
    bytes = through(realloc(bytes, 9 << 20));
    BRANCH_ON(bytes[0]);
    BRANCH_ON(bytes[1]); /* uninitialised-branch */
    free(bytes);
}

static struct padded global;
static __thread long own;

CASE(through_globals_and_copies) {
    char *bytes = through(malloc(4000)), copy[4000]; /* origin */
    memcpy(through(copy), bytes, sizeof copy * one);
    memcpy(through(&global), copy + 100, sizeof global * one);
    *(volatile long *)&own = global.value;
    BRANCH_ON(*(volatile long *)&own); /* uninitialised-branch */
    free(bytes);
}

OPAQUE double halved(double value) {
    return value / 2;
}

CASE(through_floating_point) {
    long double *wide = through(malloc(sizeof *wide)); /* origin */
    BRANCH_ON(halved((double)(*wide + 1)) > 1);        /* uninitialised-branch */
    free(wide);
}

CASE(as_an_index) {
    static volatile char table[256];
    unsigned char *index = through(malloc(1)); /* origin */
    table[*index] = 1;                         /* uninitialised-address */
    free(index);
}

static void nothing(void) {}

CASE(as_a_target) {
    void (*volatile target)(void) = nothing;
    (void)VALGRIND_MAKE_MEM_UNDEFINED(&target, sizeof target); /* origin */
    target();                                                  /* uninitialised-address */
    one = 1;
}

CASE(as_an_argument) {
    int *fd = through(malloc(sizeof *fd)); /* origin */
    close(*fd | 0x40000000);               /* uninitialised-syscall */
    free(fd);
}

CASE(as_a_size) {
    size_t *size = through(malloc(sizeof *size)); /* origin */
    free(through(malloc(*size & 15)));            /* uninitialised-branch */
    free(size);
}

CASE(in_a_string) {
    char *text = through(calloc(64, 1));
    memset(text, 'a', 60);
    (void)VALGRIND_MAKE_MEM_UNDEFINED(text + 40, 1); /* origin */
    one = strlen(text) > 0;                          /* uninitialised-branch */
    free(text);
}

CASE(past_a_short_read) { /* origin text[3] */
    int ends[2];
    char text[8];
    BRANCH_ON(pipe(ends) || write(ends[1], "abc", 3) != 3 || read(ends[0], text, sizeof text) != 3 ||
              text[2]);
    BRANCH_ON(text[3]); /* uninitialised-branch */
}

CASE(past_a_short_message) { /* origin second[1] */
    int ends[2];
    char first[2], second[8];
    struct iovec parts[] = {{first, sizeof first}, {second, sizeof second}};
    struct msghdr message;
    message.msg_name = message.msg_control = NULL, message.msg_namelen = 0, message.msg_controllen = 0;
    message.msg_iov = parts, message.msg_iovlen = 2;
    BRANCH_ON(socketpair(AF_UNIX, SOCK_DGRAM, 0, ends) || write(ends[1], "abc", 3) != 3);
    BRANCH_ON(recvmsg(ends[0], &message, 0) != 3 || message.msg_flags || first[1] == second[0]);
    BRANCH_ON(second[1]); /* uninitialised-branch */
}

static void on_signal(int number, siginfo_t *info, void *context) {
    BRANCH_ON(number && info->si_code);
    for (int i = 0; i < NGREG; i++)
        BRANCH_ON(((ucontext_t *)context)->uc_mcontext.gregs[i]);
}

CASE(in_a_register_across_a_handler) {
    long *place = through(malloc(sizeof *place)), value = *place; /* origin */
    sigaction(SIGTRAP, &(struct sigaction){.sa_sigaction = on_signal, .sa_flags = SA_SIGINFO}, NULL);
    __asm__ volatile("int3" : "+d"(value));
    BRANCH_ON(value); /* uninitialised-branch */
    free(place);
}

static void *use_in_thread(void *number) {
    BRANCH_ON(*(int *)number); /* uninitialised-branch */
    return NULL;
}

CASE(in_another_thread) {
    pthread_t thread;
    int *number = malloc(sizeof *number); /* origin *number */
    pthread_create(&thread, NULL, use_in_thread, number);
    pthread_join(thread, NULL);
    free(number);
}

static void *use_once_the_owner_waits(void *number) {
    usleep(300000);
    BRANCH_ON(*(int *)number); /* uninitialised-branch */
    return NULL;
}

CASE(on_the_stack_of_another_thread) { /* origin number */
    pthread_t thread;
    int number;
    pthread_create(&thread, NULL, use_once_the_owner_waits, &number);
    pthread_join(thread, NULL);
}

CASE(through_generated_code) {
    static const char adds_one[] = "\x53\x48\x8b\x1f\x48\x8d\x43\x01\x5b\xc3";
    void *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    long (*code)(long *) = memcpy(page, adds_one, sizeof adds_one),
                      *numbers = through(malloc(16)); /* origin */
    numbers[0] = 1;
    BRANCH_ON(code(numbers));
    BRANCH_ON(code(numbers + 1)); /* uninitialised-branch */
    free(numbers);
}

static ucontext_t caller, coroutine;

static void run_coroutine(void) { /* origin unset */
    int set = 1, unset;
    through(&set), through(&unset);
    swapcontext(&coroutine, &caller);
    BRANCH_ON(set);
    BRANCH_ON(unset); /* uninitialised-branch */
}

CASE(in_a_coroutine) {
    int kept = 1;
    through(&kept);
    getcontext(&coroutine);
    coroutine.uc_stack = (stack_t){malloc(65536), 0, 65536};
    coroutine.uc_link = &caller;
    makecontext(&coroutine, run_coroutine, 0);
    swapcontext(&caller, &coroutine);
    swapcontext(&caller, &coroutine);
    BRANCH_ON(kept);
    free(coroutine.uc_stack.ss_sp);
}

CASE(moved_by_mremap) {
    char *pages = mmap(NULL, 8192, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    (void)VALGRIND_MAKE_MEM_UNDEFINED(pages, 1); /* origin */
    char *moved = mremap(pages, 4096, 1 << 20, MREMAP_MAYMOVE);
    BRANCH_ON(*moved); /* uninitialised-branch */
    munmap(moved, 1 << 20);
    BRANCH_ON(*(char *)mmap(moved, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0));
}

CASE(from_a_pool) {
    static char arena[64];
    VALGRIND_MALLOCLIKE_BLOCK(arena, 8, 0, 1);
    VALGRIND_MALLOCLIKE_BLOCK(arena + 32, 8, 0, 0); /* origin */
    BRANCH_ON(arena[0]);
    BRANCH_ON(arena[32]); /* uninitialised-branch */
    VALGRIND_FREELIKE_BLOCK(arena, 0);
    VALGRIND_FREELIKE_BLOCK(arena + 32, 0);
}

CASE(asked_about) {
    char *bytes = through(malloc(4)); /* origin */
    bytes[0] = 1;
    if (VALGRIND_CHECK_MEM_IS_DEFINED(bytes, 4) != (unsigned long)bytes + 1) /* uninitialised-request */
        abort();
    (void)VALGRIND_MAKE_MEM_DEFINED(bytes, 4);
    BRANCH_ON(bytes[3]);
    free(bytes);
}

CASE(read_by_io_uring) { /* origin text[3] */
    struct io_uring_params layout = {0};
    int ring = (int)syscall(SYS_io_uring_setup, 4, &layout), ends[2];
    char text[8];
    if (ring < 0 || pipe(ends))
        exit(77);
    char *queues = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, ring, IORING_OFF_SQ_RING);
    struct io_uring_sqe *request =
        mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, ring, IORING_OFF_SQES);
    *request = (struct io_uring_sqe){IORING_OP_READ, .fd = ends[0], .off = -1, .addr = (long)text,
                                     .len = sizeof text};
    atomic_store((atomic_uint *)(queues + layout.sq_off.tail), 1);
    syscall(SYS_io_uring_enter, ring, 1, 0, 0, NULL, 0);
    BRANCH_ON(write(ends[1], "abc", 3) != 3);
    while (!atomic_load((atomic_uint *)(queues + layout.cq_off.tail)))
        continue;
    BRANCH_ON(text[2]);
    BRANCH_ON(text[3]); /* uninitialised-branch */
}

static int by_value(const void *left, const void *right) {
    return (int)(((const struct padded *)left)->value - ((const struct padded *)right)->value);
}

CASE(padding_is_sorted_and_copied) {
    struct padded *records = malloc(500 * sizeof *records);
    for (int i = 0; i < 500; i++)
        records[i].kind = 1, records[i].value = i * 7919 % 500;
    qsort(records, 500, sizeof *records, by_value);
    memmove(records + 1, records, 499 * sizeof *records);
    for (int i = 0; i < 500; i++)
        BRANCH_ON(records[i].kind != 1 || records[i].value < 0);
    free(records);
}

CASE(neighbouring_bit_fields) {
    struct fields {
        unsigned a : 3, unset : 7, b : 9, c : 1;
        signed d : 5;
    } *fields = through(malloc(sizeof *fields));
    fields->a = 2, fields->b = 300, fields->c = 1, fields->d = -3;
    through(fields);
    fields->b += fields->a;
    through(fields);
    BRANCH_ON(fields->a == 2 && fields->b == 302 && fields->c && fields->d < 0);
    free(fields);
}

CASE(strings_in_larger_buffers) {
    for (size_t length = 0; length < 100; length++) {
        char *text = through(malloc(128)), copy[128];
        ((char *)memset(text, 'a', length))[length] = '\0';
        BRANCH_ON(strlen(text) != length || strchr(text, 'b') || strcmp(strcpy(copy, text), text) ||
                  strstr(text, "ab"));
        BRANCH_ON(snprintf(copy, sizeof copy, "%s%d", text, 1) < 0 || strrchr(text, 'b') ||
                  strcasecmp(text, "B") > 0);
        free(through(strdup(text)));
        free(text);
    }
}

CASE(structures_with_gaps_go_to_the_kernel) {
    struct sockaddr_un local;
    struct sockaddr_in remote;
    struct pollfd polled;
    struct flock lock;
    struct epoll_event event;
    stack_t stack;
    local.sun_family = AF_UNIX, strcpy(local.sun_path, "socket");
    remote.sin_family = AF_INET, remote.sin_port = 0, remote.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    polled.fd = socket(AF_UNIX, SOCK_DGRAM, 0), polled.events = POLLOUT;
    lock.l_type = F_RDLCK, lock.l_whence = SEEK_SET, lock.l_start = lock.l_len = 0;
    event.events = EPOLLOUT, event.data.fd = 1;
    stack.ss_flags = SS_DISABLE;
    BRANCH_ON(bind(polled.fd, (struct sockaddr *)&local, sizeof local) || unlink("socket"));
    BRANCH_ON(bind(socket(AF_INET, SOCK_DGRAM, 0), (struct sockaddr *)&remote, sizeof remote));
    BRANCH_ON(poll(&polled, 1, 0) && polled.revents);
    BRANCH_ON(fcntl(open("/proc/self/exe", O_RDONLY), F_SETLK, &lock));
    BRANCH_ON(epoll_ctl(epoll_create1(0), EPOLL_CTL_ADD, polled.fd, &event) || sigaltstack(&stack, NULL));
}

CASE(the_kernel_fills_structures) {
    struct ifreq interfaces[16];
    struct ifconf list = {sizeof interfaces, {(char *)interfaces}};
    struct ifaddrs *addresses;
    int status;
    BRANCH_ON(!ioctl(socket(AF_INET, SOCK_DGRAM, 0), SIOCGIFCONF, &list) && list.ifc_len &&
              *interfaces->ifr_name);
    if (!getifaddrs(&addresses))
        freeifaddrs(addresses);
    if (!fork())
        _exit(0);
    BRANCH_ON(wait(&status) > 0 && status);
}

static jmp_buf back;

CASE(frames_are_left_by_longjmp) {
    volatile int kept = 1;
    if (!setjmp(back))
        fill_stack(), longjmp(back, 1);
    BRANCH_ON(kept);
}

int main(int argc, char **argv) {
    fill_stack();
    ((void (*)(void))dlsym(RTLD_DEFAULT, argv[1]))();
}
// NOLINTEND
