/* Conjugate gradients for Poisson's equation on a square, with OpenMP. */
#include <stdio.h>

enum { SIDE = 256, CELLS = SIDE * SIDE, ROUNDS = 300 };
static double solution[CELLS], residual[CELLS], direction[CELLS], product[CELLS];

static double multiply(void) {
    double sum = 0;
#pragma omp parallel for num_threads(4) reduction(+ : sum)
    for (int y = 1; y < SIDE - 1; y++) {
        for (int i = y * SIDE + 1; i < (y + 1) * SIDE - 1; i++) {
            product[i] = 4 * direction[i] - direction[i - 1] - direction[i + 1] - direction[i - SIDE] -
                         direction[i + SIDE];
            sum += product[i] * direction[i];
        }
    }
    return sum;
}

static double advance(double step) {
    double sum = 0;
#pragma omp parallel for num_threads(4) reduction(+ : sum)
    for (int i = 0; i < CELLS; i++) {
        solution[i] += step * direction[i];
        residual[i] -= step * product[i];
        sum += residual[i] * residual[i];
    }
    return sum;
}

static void turn(double weight) {
#pragma omp parallel for num_threads(4)
    for (int i = 0; i < CELLS; i++)
        direction[i] = residual[i] + weight * direction[i];
}

int main(void) {
    enum { CENTRE = CELLS / 2 + SIDE / 2 };
    double error = residual[CENTRE] = direction[CENTRE] = 1;
    for (int round = 0; round < ROUNDS; round++) {
        double before = error;
        error = advance(error / multiply());
        turn(error / before);
    }
    printf("%.3f\n", solution[CENTRE]);
}
