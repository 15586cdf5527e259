// With exact time, a load comes after the store that it read, though only plain moves hand over.
// times: exact
#include "arena.h"

enum { TURNS = 400 };
static volatile int turn;

static void *take_turns(void *first) {
    for (int mine = (int)(long)first; mine < TURNS; mine += 2) {
        for (int spins = 0; turn != mine; spins++) {
            if (spins > 2000)
                usleep(1);
        }
        mine % 2 ? (void)CELL(int, 0) : (void)(CELL(int, 0) = mine);
        turn = mine + 1;
    }
    return NULL;
}

int main(void) {
    pthread_t other = start_thread(take_turns, (void *)1);
    take_turns(NULL);
    join(other);
    for (int i = 0; i < TURNS; i += 2)
        writes(4, 0), reads(4, 0);
}
