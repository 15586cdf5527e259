// With an argument, frees three blocks the wrong way. With OWN, it has operators of its own, which must run.
#include <cstdio>
#include <cstdlib>
#include <map>
#include <new>
#include <stdexcept>
#include <string>

static int own_calls;

#ifdef OWN
void *operator new(size_t size) {
    own_calls++;
    if (void *block = malloc(size))
        return block;
    throw std::bad_alloc();
}

void operator delete(void *block) noexcept {
    own_calls++;
    free(block);
}
#endif

struct alignas(256) Aligned {
    std::string text;
};

int main(int argc, char **) {
    std::map<int, std::string> names;
    for (int i = 0; i < 100; i++)
        names[i] = std::string(i, 'x');
    auto *aligned = new Aligned[3];
    printf("%d\n", reinterpret_cast<size_t>(aligned) % 256 == 0);
    delete[] aligned;
    if (argc > 1) {
        free(new int);                        // NOLINT
        delete static_cast<int *>(malloc(4)); // NOLINT
        delete[] new int;                     // NOLINT
        return 0;
    }
    try {
        printf("%p\n", operator new(size_t(argc) << 61, std::nothrow));
        printf("%p\n", operator new[](size_t(argc) << 61));
    } catch (const std::bad_alloc &) {
        printf("thrown after %d calls\n", own_calls);
    }
}
