#include "report/mpi_report.h"

#include "base/integer.h"
#include "exec/buffer.h"
#include "hbl/parallel.h"
#include "loopnest/counting/count.h"

#include <float.h>
#include <math.h>

static void add_ranks(arena *a, comm *c, json_t *root)
{
    byte_count *moved = ARENA_NEW(a, byte_count, c->size);
    int64_t *starts = ARENA_NEW(a, int64_t, c->size + 1);
    for (int rank = 0; rank <= c->size; rank++)
        starts[rank] = rank;
    moved[c->rank] = (byte_count){c->sent_bytes, c->received_bytes};
    comm_all_gather(c, moved, starts, sizeof *moved);
    json_t *ranks = report_add(root, "ranks", json_array());
    for (int rank = 0; rank < c->size; rank++)
        report_add(ranks, NULL,
                   json_pack("{sI sI}", "sent_bytes", (json_int_t)moved[rank].sent, "received_bytes",
                             (json_int_t)moved[rank].received));
}

/* By time: the busiest rank's larger of sent and received. */
static double *busiest_bytes(arena *a, const ranks_runner *r)
{
    const int count = r->mapping.timeline.count;
    byte_count *own = ARENA_NEW(a, byte_count, count);
    for (int k = 0; k < r->local->transfer_count; k++) {
        const listed_transfer *t = &r->local->transfers[k];
        own[t->time].sent += t->transfer->moved.sent / t->runs;
        own[t->time].received += t->transfer->moved.received / t->runs;
    }
    double *busiest = ARENA_NEW(a, double, count);
    for (int time = 0; time < count; time++)
        busiest[time] = (double)max64(own[time].sent, own[time].received);
    comm_all_reduce(r->comm, busiest, count, REDUCE_MAX);
    return busiest;
}

static void add_placement(const nest *n, const placement *p, json_t *entry)
{
    json_t *grid = report_add(entry, "grid", json_object());
    json_t *cyclic = p->grid.cyclic ? report_add(entry, "cyclic", json_array()) : NULL;
    json_t *panels = placement_panel_count(p) > 1 ? report_add(entry, "panels", json_object()) : NULL;
    for (int l = 0; l < n->loop_count; l++) {
        report_add(grid, n->loops[l].name, json_integer(division_parts(&p->grid, l)));
        if (p->grid.cyclic & LOOP_BIT(l))
            report_add(cyclic, NULL, json_string(n->loops[l].name));
        if (p->panels[l] > 1)
            report_add(panels, n->loops[l].name, json_integer(p->panels[l]));
    }
}

/* Without the bytes that were counted, it gives the model's. */
static void add_mapping(arena *a, const mapping *m, const double *counted, int64_t memory_bytes, json_t *root)
{
    report_add(root, "modelled_seconds", json_real(fmin(m->seconds, DBL_MAX)));
    report_add(root, "threads", json_integer(m->request.cluster.threads));
    json_t *nests = report_add(root, "nests", json_array());
    for (int time = 0; time < m->timeline.count; time++) {
        const mapped_event *e = &m->events[time];
        if (!e->task || e->task->call || !e->placement.grid.ranks || count_iterations(e->task->nest).high == 0)
            continue;
        const nest *n = e->task->nest;
        json_t *entry = report_add_nest(nests, n, m->timeline.events[time].repeats);
        add_placement(n, &e->placement, entry);
        const hbl_parallel_bound bound =
            e->task->is_sparse ? (hbl_parallel_bound){0}
                               : hbl_bound_on_ranks(hbl_analyse(a, n), m->request.cluster.ranks, memory_bytes);
        const double moved = counted ? counted[time] : e->estimate.moved_bytes;
        report_add(entry, "moved_bytes", report_at_most(moved < 0x1p63 ? (int64_t)moved : INT64_MAX));
        report_add(entry, "lower_bound_bytes",
                   e->task->is_sparse ? json_null() : report_at_least(bound.bytes, bound.real_bytes));
        report_add(entry, "modelled_seconds", json_real(fmin(e->estimate.seconds, DBL_MAX)));
    }
}

bool mpi_report_model(arena *a, const program *p, const machine *m, const settings *o, json_t *root, hbltile_diag *diag)
{
    const int64_t limit = o->memory_bytes ? o->memory_bytes : INT64_MAX;
    const mapping_request request = {.cluster = {network_of(a, m), o->ranks, o->threads ? o->threads : 1},
                                     .memory_bytes = limit,
                                     .chunk_bytes = post_chunk_bytes(limit),
                                     .keeps_copies = !o->memory_bytes,
                                     .has_scalapack = true};
    mapping mapped;
    if (!mapping_make(a, p, &request, &mapped, diag))
        return false;
    if (mapped.least_bytes > (double)limit)
        return DIAG_FAIL(diag, HBLTILE_NO_MEMORY, NOWHERE, "a rank needs about %s; use more ranks or more --memory",
                         executor_size_text(a, (int64_t)fmin(mapped.least_bytes, 0x1p62)));
    add_mapping(a, &mapped, NULL, o->memory_bytes, report_add(root, "parallel", json_pack("{si}", "ranks", o->ranks)));
    return true;
}

void mpi_report_run(arena *a, const ranks_runner *r, int64_t memory_bytes, json_t *root)
{
    report_add(root, "held_bytes", json_integer(r->held_bytes));
    add_ranks(a, r->comm, root);
    add_mapping(a, &r->mapping, busiest_bytes(a, r), memory_bytes, root);
    json_t *scalars = report_add(root, "scalars", json_object());
    for (int o = 0; o < r->mapping.program->output_count; o++) {
        const array *of = r->mapping.program->outputs[o]->array;
        const double number = of->rank ? 0 : buffer_get(of->type, r->outputs[o], 0);
        if (of->rank == 0)
            report_add(scalars, of->name,
                       isfinite(number) ? json_real(number)
                                        : json_string(isnan(number) ? "nan"
                                                      : number > 0  ? "inf"
                                                                    : "-inf"));
    }
}
