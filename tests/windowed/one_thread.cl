#include "mean.h"
#include "zscore.h"

KERNEL void one_thread(GLOBAL const double *x, GLOBAL double *out, int bars, int window, int stretch) {
    const Mean fresh_mean = {0};
    const Zscore fresh_zscore = {0};
    Mean mean;
    Zscore zscore;
    for (int t = 0; t < bars; t++) {
        if (t % stretch == 0) {
            mean = fresh_mean;
            zscore = fresh_zscore;
            for (int early = max(t - window, 0); early < t; early++) {
                mean_slide(&mean, x[early], NOTHING);
                zscore_slide(&zscore, x[early], NOTHING);
            }
        }
        double leaving = t >= window ? x[t - window] : NOTHING;
        mean_slide(&mean, x[t], leaving);
        zscore_slide(&zscore, x[t], leaving);
        out[t] = mean_finish(mean_draft(&mean, x + t, window), window);
        out[bars + t] = zscore_finish(zscore_draft(&zscore, x + t, window));
    }
}
