// For each line of input, logs a great deal, writes the next byte of the arena and answers with its pid.
#include "arena.h"

int main(void) {
    char line[16];
    for (long stage = 0; fgets(line, sizeof line, stdin); stage++) {
        for (int i = 0; i < 10; i++)
            churn();
        CELL(char, stage) = 1;
        dprintf(1, "%d\n", getpid());
    }
    puts("finished");
}
