#include "machine/time_model.h"

const time_model time_model_default = {{
    [WORK_STEP] = 0.31e-9,
    [WORK_TILE] = 0.31e-9,
    [WORK_PACK] = 0.31e-9,
    [WORK_NEAR_LINE] = 0.08e-9,
    [WORK_FAR_LINE] = 0.5e-9,
    [WORK_MEMORY_LINE] = 1.5e-9,
    [WORK_PACKED_LINE] = 1.0e-9,
    [WORK_NEAR_STREAM] = 0.3e-9,
    [WORK_FAR_STREAM] = 4e-9,
    [WORK_THREAD_START] = 2e-6,
}};

double time_model_seconds(const time_model *model, const work *done)
{
    double seconds = 0;
    for (int kind = 0; kind < WORK_KINDS; kind++)
        seconds += model->seconds[kind] * done->amount[kind];
    return seconds;
}
