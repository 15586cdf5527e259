// new and delete count once, containers are blamed on their users, and exceptions leave stacks right.
// site: shapes::one 1 24 0
// site: several 1 40 40
// site: over_aligned 2 192 0
// site: filled 1 400 0
// site: after_throw 2 22 22
// stack: after_throw main
#include "keep.h"

#include <cstdint>
#include <new>
#include <vector>

namespace shapes {
struct point {
    double x, y, z;
};

APART void one(int) {
    delete KEEP(new point);
}
} // namespace shapes

APART static void several() {
    KEEP(new int[10]);
}

APART static void over_aligned() {
    struct alignas(64) line {
        char bytes[64];
    };
    delete KEEP(new (std::nothrow) line);
    delete[] KEEP(new line[2]);
}

APART static void filled() {
    std::vector<int> numbers(100);
    KEEP(numbers.data());
}

APART static void too_much() {
    KEEP(new char[KEEP(SIZE_MAX / 4)]);
}

APART static void after_throw() {
    volatile char deeper_than_before[4096];
    deeper_than_before[0] = 11;
    KEEP(new char[deeper_than_before[0]]);
}

int main() {
    shapes::one(0);
    several();
    over_aligned();
    filled();
    for (int i = 0; i < 2; i++) {
        try {
            too_much();
        } catch (const std::bad_alloc &) {
            after_throw();
        }
    }
}
