// The C++ library's primitives. `apart_*` functions never overlap, and `together_*` ones could throughout.
#include <atomic>
#include <barrier>
#include <future>
#include <latch>
#include <memory>
#include <mutex>
#include <semaphore>
#include <shared_mutex>
#include <thread>

constexpr int TURNS = 6, UPDATES = 5000;

#define WORK(name)                                               \
    __attribute__((noipa)) static void name(int me, int count) { \
        alignas(64) static volatile long words[8];               \
        while (count--)                                          \
            words[me] = words[me] + 1;                           \
    }

WORK(apart_by_mutex)
WORK(apart_by_future)
WORK(apart_by_atomic_wait)
WORK(apart_by_semaphore)
WORK(apart_by_barrier)
WORK(apart_by_latch)
WORK(together_under_mutex)
WORK(together_under_shared_lock)
WORK(together_with_shared_pointer)

static std::mutex mutex;
static std::shared_mutex shared_mutex;
static std::promise<void> promises[2 * TURNS + 1];
static std::atomic<int> turn;
static std::binary_semaphore semaphores[2] = {std::binary_semaphore(1), std::binary_semaphore(0)};
static std::barrier barrier(2);
static std::latch latch(1);
static const auto pointer = std::make_shared<int>(1);

static void keep_apart(int me) {
    for (int i = 0; i < TURNS; i++) {
        std::lock_guard guard(mutex);
        apart_by_mutex(me, UPDATES);
    }
    for (int i = me; i < 2 * TURNS; i += 2) {
        promises[i].get_future().wait();
        apart_by_future(me, UPDATES);
        promises[i + 1].set_value();
    }
    for (int i = me; i < 2 * TURNS; i += 2) {
        turn.wait(i - 1);
        apart_by_atomic_wait(me, UPDATES);
        turn = i + 1;
        turn.notify_all();
    }
    for (int i = 0; i < TURNS; i++) {
        semaphores[me].acquire();
        apart_by_semaphore(me, UPDATES);
        semaphores[!me].release();
    }
    for (int i = 0; i < 2 * TURNS; i++) {
        apart_by_barrier(me, i % 2 == me ? UPDATES : 0);
        barrier.arrive_and_wait();
    }
    if (me)
        latch.wait();
    apart_by_latch(me, UPDATES);
    if (!me)
        latch.count_down();
}

static void work(int me) {
    keep_apart(me);
    barrier.arrive_and_wait();
    for (int i = 0; i < UPDATES; i++) {
        std::lock_guard guard(mutex);
        together_under_mutex(me, 1);
    }
    barrier.arrive_and_wait();
    for (int i = 0; i < UPDATES; i++) {
        std::shared_lock guard(shared_mutex);
        together_under_shared_lock(me, 1);
    }
    barrier.arrive_and_wait();
    for (int i = 0; i < UPDATES; i++)
        together_with_shared_pointer(me, *std::shared_ptr(pointer));
}

int main() {
    promises[0].set_value();
    std::jthread other(work, 1);
    work(0);
}
