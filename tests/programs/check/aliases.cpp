// Errors whose frames go by more than one name, or by a name that differs between checkers.
// NOLINTBEGIN
#include <cstdlib>
#include <cstring>
#include <malloc.h>
#include <pthread.h>
#include <sys/socket.h>
#include <unistd.h>

static void *volatile kept;
static volatile long sink;
static volatile size_t nine = 9;

namespace shapes {
struct Square {
    Square() {
        kept = new char[11];
    }
    __attribute__((always_inline)) void overrun(volatile char *block) {
        block[8] = 1;
    }
};
} // namespace shapes

__attribute__((constructor)) static void early() {
    kept = malloc(12);
}

static void *in_thread(void *) {
    kept = calloc(1, 13);
    return nullptr;
}

static void lose_blocks() {
    kept = memalign(64, 14);
    kept = aligned_alloc(64, 64);
    kept = valloc(15);
    kept = realloc(kept = nullptr, 16);
    kept = realloc(kept = malloc(1), 17);
    kept = strdup("text");
    kept = new int;
    sink = posix_memalign(const_cast<void **>(&kept), 64, 18);
    pthread_t thread;
    pthread_create(&thread, nullptr, in_thread, nullptr);
    pthread_join(thread, nullptr);
    kept = nullptr;
}

static void misuse(char *block) {
    char other[16] = "xxxxxxxxxxxxxxx";
    int ends[2];
    socketpair(AF_UNIX, SOCK_STREAM, 0, ends);
    shapes::Square().overrun(block);
    sink = memcmp(block, other, nine);
    sink = strchr(block, 'y') != nullptr;
    sink = strrchr(block, 'y') != nullptr;
    sink = write(ends[0], block, nine);
    sink = send(ends[0], block, nine, 0);
    sink = read(ends[1], block, nine);
    free(new long);
}

int main() {
    char *block = static_cast<char *>(memset(malloc(8), 'x', 8));
    lose_blocks();
    misuse(block);
    _exit(0);
}
// NOLINTEND
