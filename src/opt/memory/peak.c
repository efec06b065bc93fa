#include "opt/memory/peak.h"

#include <math.h>

double peak_array_bytes(const array *of)
{
    return (double)array_elements(of) * dtype_bytes(of->type);
}

double peak_temporary_bytes(const value_use *u)
{
    return u->maker < 0 || u->is_output ? 0 : peak_array_bytes(u->value->array);
}

double peak_inside(arena *a, const program *p, const statement *own)
{
    return own->kind == STATEMENT_REPETITION ? peak_of_block(a, p, own->repetition, own->repetition->body) : 0;
}

double peak_of_block(arena *a, const program *p, const repetition *owner, block b)
{
    const def_use d = def_use_of_block(a, p, owner, b);
    double *freed = ARENA_NEW(a, double, b.count), held = 0, peak = 0;
    for (int place = 0; place < b.count; place++) {
        for (int k = 0; k < d.results[place].count; k++) {
            const value_use *u = d.results[place].uses[k];
            held += peak_temporary_bytes(u);
            if (!u->escapes)
                freed[u->reader_count ? u->readers[u->reader_count - 1] : place] += peak_temporary_bytes(u);
        }
        peak = fmax(peak, held + peak_inside(a, p, &b.statements[place]));
        held -= freed[place];
    }
    return peak;
}

bool peak_can_lower_inside(const statement *own)
{
    return own->kind == STATEMENT_REPETITION && !own->repetition->record && !own->repetition->reverses;
}
