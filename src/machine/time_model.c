#include "machine/time_model.h"

const time_model time_model_default = {{
    [WORK_STEP] = 0.58e-9,
    [WORK_TILE] = 0.9e-9,
    [WORK_PACK] = 1.4e-9,
    [WORK_LISTED_LINE] = 1.5e-9,
    [WORK_NEAR_LINE] = 0.35e-9,
    [WORK_FAR_LINE] = 0.46e-9,
    [WORK_MEMORY_LINE] = 3e-9,
    [WORK_PACKED_LINE] = 2.4e-9,
    [WORK_AWAITED_LINE] = 1.4e-9,
    [WORK_NEAR_STREAM] = 1.2e-9,
    [WORK_FAR_STREAM] = 7e-9,
    [WORK_EARLY_LINE] = 1.1e-9,
    [WORK_THREAD_START] = 4e-6,
}};

const char *const work_names[WORK_KINDS] = {
    [WORK_STEP] = "step",
    [WORK_TILE] = "tile",
    [WORK_PACK] = "pack",
    [WORK_LISTED_LINE] = "listed_line",
    [WORK_NEAR_LINE] = "near_line",
    [WORK_FAR_LINE] = "far_line",
    [WORK_MEMORY_LINE] = "memory_line",
    [WORK_PACKED_LINE] = "packed_line",
    [WORK_AWAITED_LINE] = "awaited_line",
    [WORK_NEAR_STREAM] = "near_stream",
    [WORK_FAR_STREAM] = "far_stream",
    [WORK_EARLY_LINE] = "early_line",
    [WORK_THREAD_START] = "thread_start",
};

const time_model *time_model_of(const machine *m)
{
    return m->timing ? m->timing : &time_model_default;
}

double time_model_seconds(const time_model *model, const work *done)
{
    double seconds = 0;
    for (int kind = 0; kind < WORK_KINDS; kind++)
        seconds += model->seconds[kind] * done->amount[kind];
    return seconds;
}
