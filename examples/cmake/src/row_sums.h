#pragma once

// The sum of each row of a matrix on the host, which is stored row after row.
void row_sums(const float *matrix, float *sums, int rows, int columns);
