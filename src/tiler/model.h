/* The traffic model of one nest in one space, for those who score many schedules. */
#ifndef TILER_MODEL_H
#define TILER_MODEL_H

#include "tiler/footprint.h"

typedef struct {
    const stream_list *streams;
    const space *space;
    const footprint *footprints; /* one for each stream */
    bool double_buffer;
} model;

/* For the schedules that have the same forms as this one. The nest has a point. */
model model_make(arena *a, const stream_list *streams, const schedule *forms, const tile_rules *rules);

/* The ways to hold a schedule's arrays that no other beats in both room and traffic. */
typedef struct holding_choices holding_choices;

const holding_choices *model_choices(arena *a, const model *m, const schedule *s);
/* Fails as traffic_of_schedule does. */
bool choices_fit(const holding_choices *choices, int64_t capacity_bytes, hbltile_diag *diag);
/* The bytes that the best choice moves, with no ceiling; infinite if none fits. */
long double choices_cost(const holding_choices *choices, int64_t capacity_bytes);
/* The same for a memory without limit. */
long double choices_least_cost(const holding_choices *choices);
/* The best choice in full. One fits. */
traffic choices_traffic(arena *a, const holding_choices *choices, int64_t capacity_bytes);

/* No loads and no stores, for each of the nest's arrays. */
traffic traffic_none(arena *a, const nest *n, int64_t capacity_bytes);

/* A piece of a dimension's slabs: so many, each of so many values. */
typedef struct {
    int64_t span, count;
} slab_class;

/* Cuts each slab into slabs of `step`, and returns the new number of classes, which is at most one more. */
static inline int slabs_cut(slab_class *classes, int class_count, int64_t step)
{
    int64_t full = 0;
    int kept = 0;
    for (int k = 0; k < class_count; k++) {
        slab_class c = classes[k];
        full += c.span / step * c.count;
        if (c.span % step)
            classes[kept++] = (slab_class){c.span % step, c.count};
    }
    if (full)
        classes[kept++] = (slab_class){step, full};
    return kept;
}

static inline int64_t slabs_total(const slab_class *classes, int class_count)
{
    int64_t total = 0;
    for (int k = 0; k < class_count; k++)
        total += classes[k].count;
    return total;
}

#endif
