// C++ exceptions cross a library and cold code, and run destructors on the way.
// libraries: thrower
// builds: O0 no-pie
#include <cstdio>
#include <stdexcept>

struct Noisy {
    const char *name;
    ~Noisy() {
        std::puts(name);
    }
};

void through_library(void (*callback)(int), int value);

#ifdef LIBRARY
void through_library(void (*callback)(int), int value) {
    Noisy guard{"library"};
    if (value == 2)
        throw std::runtime_error("from the library");
    callback(value);
}
#else
__attribute__((cold, noinline)) static void complain(int value) {
    throw value;
}

static void callback(int value) {
    Noisy guard{"callback"};
    if (value == 1)
        complain(value);
}

int main() {
    for (int value = 0; value < 3; value++) {
        try {
            through_library(callback, value);
        } catch (const std::exception &error) {
            std::puts(error.what());
        } catch (int thrown) {
            std::printf("caught %d\n", thrown);
        }
    }
}
#endif
