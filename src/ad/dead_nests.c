#include "ad/dead_nests.h"

void dead_nests_remove(arena *a, program *p)
{
    bool *needed = ARENA_NEW(a, bool, p->value_count);
    for (int o = 0; o < p->output_count; o++)
        needed[p->outputs[o]->id] = true;
    for (int k = p->body.count - 1; k >= 0; k--) {
        const nest *n = p->body.statements[k].nest;
        if (!needed[n->references[0].value->id])
            continue;
        if (n->base)
            needed[n->base->id] = true;
        for (int r = 1; r < n->reference_count; r++)
            needed[n->references[r].value->id] = true;
    }
    block live = {0};
    for (int k = 0; k < p->body.count; k++)
        if (needed[p->body.statements[k].nest->references[0].value->id])
            *ARENA_PUSH(a, live.statements, live.count) = p->body.statements[k];
    p->body = live;
}
