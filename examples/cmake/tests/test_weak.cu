// The test that most kernels have: one round size, and an input whose sums are easy to write down.
#include "row_sums.h"

int main()
{
    float ones[2 * 64], sums[2];
    for (float &one : ones)
        one = 1;
    row_sums(ones, sums, 2, 64);
    return sums[0] == 64 && sums[1] == 64 ? 0 : 1;
}
