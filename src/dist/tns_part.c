#include "dist/tns_part.h"

#include "dist/npy_part.h"

void tns_part_combine(comm *c, tns_summary *summary, int order)
{
    double count = (double)summary->count, largest[COO_MAX_ORDER + 2];
    for (int mode = 0; mode < order; mode++)
        largest[mode] = (double)summary->largest[mode];
    largest[order] = (double)summary->zero_at;
    largest[order + 1] = (double)summary->extent_at;
    comm_all_reduce(c, &count, 1, REDUCE_SUM);
    comm_all_reduce(c, largest, order + 2, REDUCE_MAX);
    *summary = (tns_summary){(int64_t)count, (int64_t)largest[order], (int64_t)largest[order + 1], {0}};
    for (int mode = 0; mode < order; mode++)
        summary->largest[mode] = (int64_t)largest[mode];
}

bool tns_part_read(arena *a, comm *c, const char *path, tns_base *base, int threads, coo *t, int64_t *lines,
                   hbltile_diag *diag)
{
    tns_file *file = ARENA_NEW(a, tns_file, 1);
    tns_summary summary = {0};
    bool read = comm_agree(c,
                           npy_part_check(path, diag) && tns_open(file, path, *base, diag) &&
                               tns_read_part(a, file, c->rank, c->size, t, &summary, threads, diag),
                           diag);
    if (read) {
        tns_part_combine(c, &summary, file->order);
        read = comm_agree(c, tns_settle(file, &summary, t, diag), diag);
    }
    *base = file->base;
    *lines = summary.count;
    tns_close(file);
    return read;
}
