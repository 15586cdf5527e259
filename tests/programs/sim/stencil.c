/* Threads smooth their own rows of a grid, and read their neighbours' edges after each barrier. */
enum { SIZE = 300, SWEEPS = 40 };

static double grids[2][SIZE][SIZE];

int main(void) {
#pragma omp parallel num_threads(3)
    for (int sweep = 0; sweep < SWEEPS; sweep++) {
        double(*old)[SIZE] = grids[sweep % 2], (*new)[SIZE] = grids[1 - sweep % 2];
#pragma omp for
        for (int row = 1; row < SIZE - 1; row++)
            for (int column = 0; column < SIZE; column++)
                new[row][column] = (old[row - 1][column] + old[row + 1][column] + 1) / 2;
    }
    return grids[0][1][1] < 0;
}
