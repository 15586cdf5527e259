/* Reads a 256 KiB table 20 times, and clears a 1 MiB one with a string instruction. */
enum { PASSES = 20, WORDS = 32 << 10 };

_Alignas(64) volatile long table[WORDS];
_Alignas(64) char cleared[1 << 20];

__attribute__((noipa)) static long sweep(void) {
    long sum = 0;
    for (int pass = 0; pass < PASSES; pass++)
        for (int i = 0; i < WORDS; i++)
            sum += table[i]; /* READ */
    return sum;
}

__attribute__((noipa)) static void clear(char *start, unsigned long size) {
    __asm__ volatile("rep stosb" : "+D"(start), "+c"(size) : "a"(0) : "memory");
}

int main(int argc, char **argv) {
    clear(cleared, sizeof cleared);
    return (int)sweep() + (argc > 1 ? 7 : 0);
}
