/* Heat spreads over a plate: a five-point floating-point stencil. */
#include <stdio.h>

enum { SIDE = 512, STEPS = 2000 };
static double plates[2][SIDE][SIDE];

static void spread(double (*restrict from)[SIDE], double (*restrict to)[SIDE]) {
    for (int y = 1; y < SIDE - 1; y++)
        for (int x = 1; x < SIDE - 1; x++)
            to[y][x] = 0.2 * (from[y][x] + from[y][x - 1] + from[y][x + 1] + from[y - 1][x] + from[y + 1][x]);
}

int main(void) {
    for (int y = 0; y < SIDE; y++)
        for (int x = 0; x < SIDE; x++)
            plates[0][y][x] = 1 + x * y % 7;
    for (int step = 0; step < STEPS; step++)
        spread(plates[step % 2], plates[1 - step % 2]);
    printf("%.6f\n", plates[0][SIDE / 2][SIDE / 2]);
}
