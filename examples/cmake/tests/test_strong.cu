// Its replacement: no two values alike, and rows that are shorter and longer than a block.
#include <cstdio>

#include "row_sums.h"

int main()
{
    const int rows = 3, widths[] = {1, 63, 200};
    float matrix[rows * 200], sums[rows];
    for (int index = 0; index < rows * 200; index++)
        matrix[index] = index + 1;
    for (int columns : widths) {
        row_sums(matrix, sums, rows, columns);
        for (int row = 0; row < rows; row++) {
            int expected = columns * (2 * row * columns + columns + 1) / 2;  // an arithmetic series
            if (sums[row] != expected)
                return printf("row %d of %d columns: got %g, expected %d\n", row, columns, sums[row], expected), 1;
        }
    }
}
